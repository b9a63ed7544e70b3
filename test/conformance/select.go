package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strings"
)

// testsUsing names a package's tests that mention one of the marks, as an identifier or a string,
// themselves or through other functions. The other tests never reach the database, so they say nothing
// about the proxy, and some of them dial other hosts.
func testsUsing(dir string, marks []string) (tests []string, err error) {
	files, err := filepath.Glob(filepath.Join(dir, "*_test.go"))
	if err != nil {
		return nil, err
	}
	users := map[string][]string{} // the functions that mention each word
	for _, file := range files {
		parsed, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		for _, declaration := range parsed.Decls {
			function, ok := declaration.(*ast.FuncDecl)
			if !ok || function.Recv != nil {
				continue
			}
			for _, word := range words(function) {
				users[word] = append(users[word], function.Name.Name)
			}
		}
	}
	marked := slices.Clone(marks)
	for i := 0; i < len(marked); i++ {
		for _, user := range users[marked[i]] {
			if !slices.Contains(marked, user) {
				marked = append(marked, user)
			}
		}
	}
	return slices.DeleteFunc(marked, func(name string) bool { return !strings.HasPrefix(name, "Test") || name == "TestMain" }), nil
}

func words(function *ast.FuncDecl) (found []string) {
	for node := range ast.Preorder(function) {
		switch node := node.(type) {
		case *ast.Ident:
			found = append(found, node.Name)
		case *ast.BasicLit:
			found = append(found, strings.Trim(node.Value, `"`))
		}
	}
	return found
}
