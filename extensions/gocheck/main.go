// gocheck reads Go source for the model with Go's own parser.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"go/ast"
	"go/format"
	"go/parser"
	"go/scanner"
	"go/token"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"

	stockade "stockade/sdk"
)

const maxMatches = 20

type lookup struct {
	Name string `json:"name" jsonschema:"A function, type, variable or constant; a method is Type.Method"`
	Path string `json:"path,omitempty" jsonschema:"A file or folder to search; by default the workspace"`
}

func main() {
	ext := stockade.New()
	stockade.AddTool(ext, stockade.ToolSpec{
		Name:          "go_declaration",
		Description:   "Show the source of a Go declaration, with its comment, file and line.",
		PromptSnippet: "Show a Go declaration by name",
	}, declaration)
	ext.OnToolResult(afterEdit, "write", "edit")
	if err := ext.Run(); err != nil {
		log.Fatal(err)
	}
}

func resolve(host *stockade.Host, path string) string {
	if path = strings.TrimPrefix(path, "@"); filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(host.Workspace(), path)
}

func afterEdit(_ context.Context, host *stockade.Host, event *stockade.ToolResultEvent) (*stockade.ToolResultChange, error) {
	var input struct{ Path string }
	if event.IsError || event.Input.Decode(&input) != nil || filepath.Ext(input.Path) != ".go" {
		return nil, nil
	}
	source, err := os.ReadFile(resolve(host, input.Path))
	if err != nil {
		// A failure here would withhold the result of an edit that worked.
		return nil, nil
	}
	var note string
	if _, err := parser.ParseFile(token.NewFileSet(), input.Path, source, 0); err != nil {
		var report strings.Builder
		scanner.PrintError(&report, err)
		note = "The file no longer parses:\n" + report.String()
	} else if tidy, err := format.Source(source); err == nil && !bytes.Equal(tidy, source) {
		note = "The file parses, but gofmt would change it."
	} else {
		return nil, nil
	}
	return &stockade.ToolResultChange{Content: append(event.Content, stockade.Text(note)...)}, nil
}

func declaration(ctx context.Context, host *stockade.Host, wanted lookup) (string, error) {
	var found []string
	root := resolve(host, wanted.Path)
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case ctx.Err() != nil || (err != nil && path == root):
			return errors.Join(ctx.Err(), err)
		case len(found) >= maxMatches:
			return fs.SkipAll
		case entry.IsDir() && path != root && (entry.Name() == "vendor" || entry.Name()[0] == '.'):
			return fs.SkipDir
		case entry.Type().IsRegular() && filepath.Ext(path) == ".go":
			shown, _ := filepath.Rel(host.Workspace(), path)
			found = append(found, declarationsIn(path, shown, wanted.Name)...)
		}
		return nil
	})
	if err == nil && len(found) == 0 {
		err = fmt.Errorf("no Go file there declares %s", wanted.Name)
	}
	return strings.Join(found, "\n\n"), err
}

func declarationsIn(path, shown, name string) (found []string) {
	source, err := os.ReadFile(path)
	if err != nil {
		return nil
	}
	files := token.NewFileSet()
	// A file with errors still gives the declarations that did parse.
	file, _ := parser.ParseFile(files, shown, source, parser.ParseComments|parser.SkipObjectResolution)
	for _, decl := range file.Decls {
		if names, doc := describe(decl); slices.Contains(names, name) {
			start := decl.Pos()
			if doc != nil {
				start = doc.Pos()
			}
			from, to := files.Position(start), files.Position(decl.End())
			found = append(found, fmt.Sprintf("%s:%d\n%s", shown, from.Line, source[from.Offset:max(from.Offset, to.Offset)]))
		}
	}
	return found
}

func describe(decl ast.Decl) (names []string, doc *ast.CommentGroup) {
	switch decl := decl.(type) {
	case *ast.FuncDecl:
		names = []string{decl.Name.Name}
		if decl.Recv != nil && len(decl.Recv.List) > 0 {
			for node := range ast.Preorder(decl.Recv.List[0].Type) {
				if receiver, ok := node.(*ast.Ident); ok {
					return append(names, receiver.Name+"."+decl.Name.Name), decl.Doc
				}
			}
		}
		return names, decl.Doc
	case *ast.GenDecl:
		for _, spec := range decl.Specs {
			switch spec := spec.(type) {
			case *ast.TypeSpec:
				names = append(names, spec.Name.Name)
			case *ast.ValueSpec:
				for _, name := range spec.Names {
					names = append(names, name.Name)
				}
			}
		}
		return names, decl.Doc
	}
	return nil, nil
}
