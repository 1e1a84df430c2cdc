// Package stockadetest runs an extension on the real host and sandbox, with a scripted model and user.
// It needs stockade on PATH.
package stockadetest

import (
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Options say what a test's extension is given.
type Options struct {
	// Source is by default the nearest folder with a stockade.toml, from the test's own upwards.
	Source string   `json:"source"`
	Grants []string `json:"grants,omitzero"`
	// Model holds the replies in turn: each a string, a Call, or a slice of those.
	Model []any `json:"model,omitzero"`
	// Answers holds the user's in turn: each a string, or nil to dismiss. With no slice, nobody is there.
	Answers  []any             `json:"answers,omitzero"`
	Files    map[string]string `json:"files,omitzero"`
	Settings map[string]any    `json:"settings,omitzero"`
	Env      map[string]string `json:"env,omitzero"`
	Flags    []string          `json:"flags,omitzero"`
	Runner   string            `json:"runner,omitzero"`
}

// Call is a tool call in the model's script.
type Call struct {
	Tool  string `json:"tool"`
	Input any    `json:"input,omitzero"`
}

// Result is how a tool call ended.
type Result struct {
	Text    string
	Details json.RawMessage
	IsError bool `json:"is_error"`
	Refused bool
}

// Extension is one that runs until its test ends. Its fields are as of the last call of a method.
type Extension struct {
	Workspace string
	Tools     []string
	Requests  []struct {
		System   string
		Tools    []string
		Messages []struct {
			Role, Text string
			ToolName   string `json:"tool_name"`
			IsError    bool   `json:"is_error"`
		}
	}
	Questions []struct {
		Kind, Title, Subject string
		Choices              []string
	}
	Notices []string
	Widgets map[string][]string

	t       testing.TB
	asks    *json.Encoder
	answers *json.Decoder
}

// Start starts the extension, and fails the test if it cannot.
func Start(t testing.TB, options Options) *Extension {
	t.Helper()
	if options.Source == "" {
		options.Source = nearest(t)
	}
	dependOn(options.Source)
	harness := exec.Command("stockade", "ext", "harness")
	harness.Stderr = t.Output()
	in, err := harness.StdinPipe()
	check(t, err)
	out, err := harness.StdoutPipe()
	check(t, err)
	check(t, harness.Start())
	t.Cleanup(func() {
		_ = in.Close()
		_ = harness.Wait()
	})
	ext := &Extension{t: t, asks: json.NewEncoder(in), answers: json.NewDecoder(out)}
	ext.ask(map[string]any{"version": 1, "start": options}, nil)
	return ext
}

// Call takes a call the whole way, hooks included, as if the model had made it.
func (e *Extension) Call(tool string, input any) (result Result) {
	e.t.Helper()
	if input == nil {
		input = struct{}{}
	}
	e.ask(map[string]any{"call": tool, "input": input}, &result)
	return result
}

// Prompt enters a prompt or a /command, waits until the agent is idle, and gives its last answer.
func (e *Extension) Prompt(text string) (answer string) {
	e.t.Helper()
	e.ask(map[string]any{"prompt": text}, &answer)
	return answer
}

// Log gives the log, once it holds that text.
func (e *Extension) Log(until string) (log string) {
	e.t.Helper()
	e.ask(map[string]any{"log": until}, &log)
	return log
}

func (e *Extension) ask(request, result any) {
	e.t.Helper()
	*e = Extension{t: e.t, asks: e.asks, answers: e.answers}
	answer := struct {
		Result, Seen any
		Error        string
	}{Result: result, Seen: e}
	check(e.t, e.asks.Encode(request))
	check(e.t, e.answers.Decode(&answer))
	if answer.Error != "" {
		e.t.Fatal(answer.Error)
	}
}

func nearest(t testing.TB) string {
	t.Helper()
	folder, err := os.Getwd()
	check(t, err)
	for ; folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if _, err := os.Stat(filepath.Join(folder, "stockade.toml")); err == nil {
			return folder
		}
	}
	t.Fatal("No stockade.toml is in or above the test's folder. Set Options.Source.")
	return ""
}

// dependOn looks at each file, since go test keeps a result until a file that the test looked at changes.
func dependOn(source string) {
	_ = filepath.WalkDir(source, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == ".git" && entry.IsDir() {
			return fs.SkipDir
		}
		_, _ = os.Stat(path)
		return nil
	})
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("stockade ext harness: %v", err)
	}
}
