package textio

import (
	"bufio"
	"io"
)

// Slice returns the lines that start after the first byte of src and at most length bytes after it.
// If aligned, src starts with a line, which is returned too.
//
// So slices that meet share no line and miss none: "aaa\nbbb\nccc\n" in fours is {aaa, bbb}, {ccc}, {}.
func Slice(src io.Reader, length int64, aligned bool) io.Reader {
	return &slice{src: bufio.NewReader(src), left: length, skip: !aligned}
}

type slice struct {
	src *bufio.Reader
	// left counts the bytes before the one whose line is the last.
	left       int64
	skip, done bool
}

func (s *slice) Read(p []byte) (int, error) {
	for s.skip {
		_, end, err := s.next()
		if err != nil {
			return 0, err
		}
		s.left--
		s.skip = !end
	}
	if s.left > 0 {
		n, err := s.src.Read(p[:min(int64(len(p)), s.left)])
		s.left -= int64(n)
		return n, err
	}
	for n := range p {
		if s.done || s.left < 0 {
			return n, io.EOF
		}
		var err error
		if p[n], s.done, err = s.next(); err != nil {
			return n, err
		}
	}
	return len(p), nil
}

// next reads a byte and reports whether it is the last of its line.
func (s *slice) next() (c byte, end bool, err error) {
	if c, err = s.src.ReadByte(); c != '\r' {
		return c, c == '\n', err
	}
	after, err := s.src.Peek(1)
	if err == io.EOF { // A wrapped EOF is a failure.
		err = nil
	}
	return c, len(after) == 0 || after[0] != '\n', err
}
