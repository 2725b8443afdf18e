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
			best, least = c, d
		}
	}
	return best
}

func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
