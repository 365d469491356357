package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/connectd-io/connectd/internal/cli"
)

// pages returns the text of each page of the manual, by its path.
func pages(t *testing.T) map[string]string {
	paths, _ := filepath.Glob("../../docs/*.md")
	texts := map[string]string{}
	for _, path := range append(paths, "../../README.md") {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		texts[path] = string(text)
	}
	return texts
}

func TestConfigsInTheDocsHaveNoErrorAndNoWarning(t *testing.T) {
	jsonBlock, found := regexp.MustCompile("(?s)```json\n(\\{.*?)```"), 0
	for path, text := range pages(t) {
		for _, block := range jsonBlock.FindAllStringSubmatch(text, -1) {
			if !strings.Contains(block[1], `"connector.class"`) || !strings.Contains(block[1], `"name"`) {
				continue
			}
			found++
			file := filepath.Join(t.TempDir(), "connector.json")
			if err := os.WriteFile(file, []byte(block[1]), 0o600); err != nil {
				t.Fatal(err)
			}
			var out strings.Builder
			cli.Execute(t.Context(), allPlugins(), []string{"check", "--offline", "--json", file}, &out, &out)
			// The plain binary refuses NessieSink, and says how to get it.
			if !strings.Contains(out.String(), `"guarantee"`) || strings.Contains(out.String(), `"message"`) && !strings.Contains(block[1], "NessieSink") {
				t.Errorf("%s: %s", path, &out)
			}
		}
	}
	if found == 0 {
		t.Error("no config was found")
	}
}

func TestLinksInTheDocsLeadToFiles(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^):#]+)[)#]`)
	for path, text := range pages(t) {
		for _, target := range link.FindAllStringSubmatch(text, -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(path), target[1])); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
	}
}
