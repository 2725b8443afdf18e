// Package release tests the ways to get the program without a work tree. It needs the build tag e2e and git.
package release
