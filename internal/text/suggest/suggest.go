// Package suggest finds the word that a user probably meant.
package suggest

// Nearest returns the candidate with the smallest edit distance to word.
func Nearest[S ~string](word S, candidates []S) S {
	var best S
	least := -1
	for _, c := range candidates {
		d := distance(string(word), string(c))
		// "maximum" and "max-nodes" mean "max", however many edits away they are.
		if len(word) > len(c) && word[:len(c)] == c {
			d = min(d, 2)
		}
		if least < 0 || d < least {
			best = c
			least = d
		}
	}
	return best
}

// distance counts insertions, deletions, substitutions and swaps of two neighbours.
func distance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			if i == 0 || j == 0 {
				d[i][j] = i + j
				continue
			}
			substitution := d[i-1][j-1]
			if a[i-1] != b[j-1] {
				substitution++
			}
			d[i][j] = min(substitution, d[i-1][j]+1, d[i][j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				d[i][j] = min(d[i][j], d[i-2][j-2]+1)
			}
		}
	}
	return d[len(a)][len(b)]
}
