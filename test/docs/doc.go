// Package docs checks the links of the manual. The tests in test/e2e/chart run its commands.
package docs
