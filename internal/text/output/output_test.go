package output

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

var awkward = []string{
	"",
	"web",
	"two words",
	"it's",
	`back\slash`,
	"$(echo x)",
	"`echo x`",
	"a;echo x",
	"~",
	"*",
	"=x",
	"#x",
	"naïve",
	"\x1b[2J",
	"line\nbreak'; echo x; '",
	"tab\t",
	"\r",
	"\x7f",
	"\u009b31m",
	"\u0085",
	"\u202eright",
	"\u2028",
	"\U000e0041",
}

func assertPrintable(t *testing.T, text string) {
	t.Helper()
	assert.False(
		t,
		strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !strconv.IsPrint(r) }),
		"%q",
		text,
	)
}

func TestSafe(t *testing.T) {
	assert.Equal(t, `naïve \x1b[2J\n\u202e`+"\uFFFD", Safe("naïve \x1b[2J\n\u202e\x9b"))
	assert.Equal(t, "a\\r\nb", SafeLines("a\r\nb"))
}

func TestAShellReadsACommandBackWordForWord(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("needs bash")
	}
	line := Command(append([]string{"printf", `%s\0`}, awkward...)...)
	assertPrintable(t, line)
	assert.NotContains(t, line, "\n")

	out, err := exec.CommandContext(t.Context(), "bash", "-c", line).Output()
	require.NoError(t, err)
	assert.Equal(t, strings.Join(awkward, "\x00")+"\x00", string(out))

	out, err = exec.CommandContext(t.Context(), "sh", "-c", line).Output()
	require.NoError(t, err)
	assert.Equal(t, len(awkward), bytes.Count(out, []byte{0}), "a plain POSIX shell sees as many words")
}

func TestScriptFormatsAreSafeAndLossless(t *testing.T) {
	for _, name := range awkward {
		var asJSON, asYAML bytes.Buffer
		want := map[string]string{"name": name}
		require.NoError(t, Write(&asJSON, JSON, want, nil))
		require.NoError(t, Write(&asYAML, YAML, want, nil))
		assertPrintable(t, asJSON.String()+asYAML.String())

		var fromJSON, fromYAML map[string]string
		require.NoError(t, json.Unmarshal(asJSON.Bytes(), &fromJSON))
		require.NoError(t, yaml.Unmarshal(asYAML.Bytes(), &fromYAML))
		assert.Equal(t, want, fromJSON)
		assert.Equal(t, want, fromYAML)
	}
}

func TestTablesAlignWithAndWithoutColour(t *testing.T) {
	draw := func(p *Page, name string) {
		p.Table([]string{"NAME", "MAX"}, []Row{{Style: Bad, Cells: []string{name, "3"}}, {Cells: []string{"b", ""}}})
	}
	var piped bytes.Buffer
	require.NoError(t, Write(&piped, Table, "a\tb\nc", draw))
	assert.Equal(t, "NAME     MAX\na\\tb\\nc  3\nb        -\n", piped.String())

	terminal := Page{colour: true}
	draw(&terminal, "a")
	assert.Equal(t, "\x1b[1mNAME  MAX\x1b[0m\n\x1b[31ma     3\x1b[0m\nb     -\n", terminal.text.String())
}

func TestFormatFlag(t *testing.T) {
	var format Format
	require.NoError(t, format.Set("JSON"))
	assert.Equal(t, JSON, format)
	assert.EqualError(t, format.Set("xml"), "use table, json or yaml, or markdown or html for savings and report")
}

func TestNamesStayTextInMarkdown(t *testing.T) {
	var out strings.Builder
	require.NoError(t, Write(&out, Markdown, "", func(page *Page, _ string) {
		page.Titlef("%s", "a\n# b <img src=x> $1 and $2")
		page.Itemf(Plain, "%s", "1. [x](https://www.example.com) @all")
		page.Itemf(Plain, "%s", "- `a` *b* _c_ ~d~ &amp; \\")
		page.Table([]string{"A"}, []Row{{Cells: []string{"a|b"}}})
		page.Commands([]string{"echo '```'"})
	}))
	assert.Equal(t, strings.Join([]string{
		`# a\\n\# b \<img src=x\> \$1 and \$2`, "",
		`- 1\. \[x\](https\://www\.example.com) \@all`,
		"- \\- \\`a\\` " + `\*b\* \_c\_ \~d\~ \&amp; \\`, "",
		"| A |", "|---|", `| a\|b |`, "",
		"````", "echo '```'", "````", "",
	}, "\n"), out.String())
}
