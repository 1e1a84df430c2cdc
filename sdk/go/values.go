package stockade

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// JSON is open-ended data, as JSON text. Nil means absent.
type JSON []byte

// ToJSON encodes a value. It panics on one that JSON cannot hold, which fails only the call under way.
func ToJSON(value any) JSON {
	text, err := encodeJSON(value)
	if err != nil {
		panic(err)
	}
	return text
}

func encodeJSON(value any) (JSON, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(text.Bytes()), err
}

// Decode fills target. In an `any`, numbers become json.Number, so that large integers stay exact.
func (j JSON) Decode(target any) error {
	text, _ := j.MarshalJSON()
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode(target)
}

// MarshalJSON lets JSON stand inside other values.
func (j JSON) MarshalJSON() ([]byte, error) {
	if len(j) == 0 {
		return []byte("null"), nil
	}
	return j, nil
}

// UnmarshalJSON keeps the text as it is.
func (j *JSON) UnmarshalJSON(text []byte) error {
	*j = bytes.Clone(text)
	return nil
}

type wireJSON struct {
	Text string `pb:"1"`
}

func (j *JSON) toWire() any { return &wireJSON{string(*j)} }

func (j *JSON) fromWire(decode func(any) error) error {
	var wire wireJSON
	err := decode(&wire)
	*j = JSON(wire.Text)
	return err
}

// Text is content that holds one text.
func Text(text string) []Content { return []Content{{Text: &text}} }

// TextOf joins the text blocks of some content.
func TextOf(content []Content) string {
	var texts []string
	for _, block := range content {
		if block.Text != nil {
			texts = append(texts, *block.Text)
		}
	}
	return strings.Join(texts, "\n")
}

// History is a conversation that cannot be changed. Its messages are decoded when they are asked for, so a
// hook pays only for those that it looks at.
type History struct {
	keep     int
	messages [][]byte
}

type wireHistory struct {
	Keep   uint32   `pb:"1"`
	Append [][]byte `pb:"2"`
}

// NewHistory makes the conversation that a hook returns in place of the one that it was given.
func NewHistory(messages []Message) *History {
	history := &History{}
	for index := range messages {
		history.messages = append(history.messages, marshal(&messages[index]))
	}
	return history
}

// Len is the number of messages.
func (h *History) Len() int { return len(h.messages) }

// At is a copy of one message.
func (h *History) At(index int) Message {
	var message Message
	if err := unmarshal(h.messages[index], &message); err != nil {
		panic(err)
	}
	return message
}

// All is a copy of every message.
func (h *History) All() []Message {
	messages := make([]Message, h.Len())
	for index := range messages {
		messages[index] = h.At(index)
	}
	return messages
}

// resolve turns a change to the mirror into the whole conversation.
func (h *History) resolve(mirror [][]byte) error {
	if h.keep > len(mirror) {
		return fmt.Errorf("stockade: the host keeps %d of %d messages", h.keep, len(mirror))
	}
	h.messages, h.keep = slices.Concat(mirror[:h.keep], h.messages), 0
	return nil
}

// since is the shortest change that turns base into h.
func (h *History) since(base *History) *History {
	keep := 0
	for keep < min(h.Len(), base.Len()) && bytes.Equal(h.messages[keep], base.messages[keep]) {
		keep++
	}
	return &History{keep, h.messages[keep:]}
}

func (h *History) toWire() any { return &wireHistory{uint32(h.keep), h.messages} }

func (h *History) fromWire(decode func(any) error) error {
	var wire wireHistory
	err := decode(&wire)
	*h = History{int(wire.Keep), wire.Append}
	return err
}
