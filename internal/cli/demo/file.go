package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
)

const (
	fileName = "connectd-demo.txt"

	// ownership marks a file or table as the demo's to empty.
	ownership = "Made by connectd dev --demo, which empties it on each run."
	fileMark  = "# " + ownership + "\n"
)

type file struct{}

func (file) String() string { return "the file " + fileName }

func (file) prepare(context.Context) error {
	created, err := os.OpenFile(fileName, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return emptyOwnFile()
	}
	if err != nil {
		return fmt.Errorf("%w; run the demo in a directory that you can write to", err)
	}
	_, err = created.WriteString(fileMark)
	return errors.Join(err, created.Close())
}

func emptyOwnFile() error {
	foreign := fmt.Errorf("%s exists and the demo did not make it; move it, or run the demo in another directory", fileName)
	if info, err := os.Lstat(fileName); err != nil || !info.Mode().IsRegular() {
		return foreign
	}
	existing, err := os.OpenFile(fileName, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer existing.Close()
	start := make([]byte, len(fileMark))
	if _, err := io.ReadFull(existing, start); err != nil || string(start) != fileMark {
		return foreign
	}
	return existing.Truncate(int64(len(fileMark)))
}

func (file) config() map[string]string {
	return map[string]string{"connector.class": "FileSink", "file": fileName}
}

func (file) refused() []string { return nil }

func (file) contents(context.Context) ([]string, error) {
	data, err := os.ReadFile(fileName)
	return strings.Split(strings.TrimSpace(strings.TrimPrefix(string(data), fileMark)), "\n"), err
}
