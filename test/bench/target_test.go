//go:build e2e

package bench

import "fmt"

// target is the most that a figure should be. Zero stands for none.
type target float64

// beside prints a figure by a format, and then the target and whether the figure meets it.
func (most target) beside(format string, figure float64) string {
	text := fmt.Sprintf(format, figure)
	switch {
	case most == 0:
		return text
	case figure > float64(most):
		return fmt.Sprintf("%s (target "+format+", MISSED)", text, float64(most))
	}
	return fmt.Sprintf("%s (target "+format+", met)", text, float64(most))
}
