package input

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// A JSON walks documents too large to hold, one member at a time. No single
// value that it decodes may be longer than 1 MiB.
type JSON struct {
	source  *records
	decoder *json.Decoder
}

// NewJSON starts at the beginning of text.
func NewJSON(text io.Reader) *JSON {
	source := &records{r: text}
	return &JSON{source: source, decoder: json.NewDecoder(source)}
}

// Documents calls visit for each of the documents that follow one another in
// the text, and puts the line in front of any error.
func (j *JSON) Documents(visit func() error) error {
	for j.decoder.More() {
		if err := visit(); err != nil {
			return j.locate(err)
		}
	}
	if _, err := j.decoder.Token(); err != io.EOF {
		return j.locate(err)
	}
	return nil
}

// Peek returns the first byte of the next document.
func (j *JSON) Peek() byte {
	var first [1]byte
	j.decoder.More() // skips space
	_, _ = j.decoder.Buffered().Read(first[:])
	return first[0]
}

// Decode reads the next value into v.
func (j *JSON) Decode(v any) error {
	j.source.startRecord()
	err := j.decoder.Decode(v)
	if typeErr, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if typeErr.Field == "" {
			return fmt.Errorf("unexpected %s", typeErr.Value)
		}
		return fmt.Errorf("%s: unexpected %s", typeErr.Field, typeErr.Value)
	}
	return err
}

// Skip passes over the next value.
func (j *JSON) Skip() error { return j.Decode(new(json.RawMessage)) }

// Object calls member, which must consume the value, for each key of the next value.
func (j *JSON) Object(member func(key string) error) error { return j.ArrayOrObject(nil, member) }

// Array calls element, which must consume it, for each element of the next value.
func (j *JSON) Array(element func() error) error { return j.ArrayOrObject(element, nil) }

// ArrayOrObject is Array or Object, whichever the next value is. It refuses the kind whose function is nil.
func (j *JSON) ArrayOrObject(element func() error, member func(key string) error) error {
	j.source.startRecord()
	token, err := j.decoder.Token()
	if err != nil || token == nil {
		return err
	}
	each := element
	switch {
	case token == json.Delim('{') && member != nil:
		each = func() error {
			key, err := j.decoder.Token()
			if err != nil {
				return err
			}
			name, _ := key.(string)
			return member(name)
		}
	case element == nil:
		return fmt.Errorf(`expected "{", found %.40q`, fmt.Sprint(token))
	case token != json.Delim('['):
		return fmt.Errorf(`expected "[", found %.40q`, fmt.Sprint(token))
	}
	for j.decoder.More() {
		if err := each(); err != nil {
			return err
		}
	}
	_, err = j.decoder.Token()
	return err
}

func (j *JSON) locate(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("line %d: the file is cut short: %w", j.source.newlines+1, io.ErrUnexpectedEOF)
	}
	unread, _ := io.ReadAll(j.decoder.Buffered())
	// The decoder stays at the start of a value that does not parse, and its
	// offset is not from there, so parse the value again to find the place.
	if _, ok := errors.AsType[*json.SyntaxError](err); ok {
		again := json.NewDecoder(bytes.NewReader(unread)).Decode(new(json.RawMessage))
		if syntax, ok := errors.AsType[*json.SyntaxError](again); ok && syntax.Error() == err.Error() {
			unread = unread[max(syntax.Offset-1, 0):]
		} else {
			unread = bytes.TrimLeft(unread, " \t\r\n")
		}
	}
	return fmt.Errorf("line %d: %w", j.source.newlines+1-bytes.Count(unread, []byte{'\n'}), err)
}
