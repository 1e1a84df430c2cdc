package stockade

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
)

// codec maps plain structs to protobuf by their `pb` tags, so that authors meet no oneof wrappers.
type codec struct{}

// encoded is a message that is already in its wire form.
type encoded []byte

// custom is a type whose Go form is not its wire form.
type custom interface {
	toWire() any
	fromWire(decode func(wire any) error) error
}

var errMalformed = errors.New("stockade: the host sent a malformed message")

func (codec) Name() string { return "proto" }

func (codec) Marshal(v any) ([]byte, error) { return marshal(v), nil }

func (codec) Unmarshal(data []byte, v any) error { return unmarshal(data, v) }

func marshal(pointer any) []byte {
	switch v := pointer.(type) {
	case encoded:
		return v
	case custom:
		return marshal(v.toWire())
	}
	var data []byte
	message := reflect.ValueOf(pointer).Elem()
	for index, number := range numbersOf(message.Type()) {
		if field := message.Field(index); !field.IsZero() {
			data = appendField(data, number, field)
		}
	}
	return data
}

func appendField(data []byte, number protowire.Number, v reflect.Value) []byte {
	varint := func(n uint64) []byte {
		return protowire.AppendVarint(protowire.AppendTag(data, number, protowire.VarintType), n)
	}
	delimited := func(b []byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(data, number, protowire.BytesType), b)
	}
	switch kind := v.Kind(); {
	case kind == reflect.Pointer:
		return appendField(data, number, v.Elem())
	case kind == reflect.Struct || v.Type() == reflect.TypeFor[JSON]():
		message := reflect.New(v.Type())
		message.Elem().Set(v)
		return delimited(marshal(message.Interface()))
	case kind == reflect.String:
		// The host refuses a whole frame for one invalid string.
		return delimited([]byte(strings.ToValidUTF8(v.String(), "\uFFFD")))
	case kind == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		return delimited(v.Bytes())
	case kind == reflect.Slice:
		for index := range v.Len() {
			data = appendField(data, number, v.Index(index))
		}
		return data
	case kind == reflect.Map:
		for key, value := range v.Seq2() {
			data = delimited(appendField(appendField(nil, 1, key), 2, value))
		}
		return data
	case kind == reflect.Bool:
		return varint(protowire.EncodeBool(v.Bool()))
	case v.CanInt():
		return varint(uint64(v.Int()))
	case v.CanUint():
		return varint(v.Uint())
	}
	tagged := protowire.AppendTag(data, number, protowire.Fixed64Type)
	return protowire.AppendFixed64(tagged, math.Float64bits(v.Float()))
}

func unmarshal(data []byte, pointer any) error {
	if v, ok := pointer.(custom); ok {
		return v.fromWire(func(wire any) error { return unmarshal(data, wire) })
	}
	message := reflect.ValueOf(pointer).Elem()
	return readFields(data, numbersOf(message.Type()), message.Field)
}

// readFields skips the fields that a newer host has added.
func readFields(data []byte, numbers []protowire.Number, field func(int) reflect.Value) error {
	for len(data) > 0 {
		number, _, length := protowire.ConsumeField(data)
		if length < 0 {
			return errMalformed
		}
		for index, known := range numbers {
			if known == number {
				if err := readValue(data[protowire.SizeTag(number):length], field(index)); err != nil {
					return err
				}
			}
		}
		data = data[length:]
	}
	return nil
}

func readValue(data []byte, v reflect.Value) error {
	number, _ := protowire.ConsumeVarint(data)
	delimited, _ := protowire.ConsumeBytes(data)
	switch kind := v.Kind(); {
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return readValue(data, v.Elem())
	case kind == reflect.Struct || v.Type() == reflect.TypeFor[JSON]():
		return unmarshal(delimited, v.Addr().Interface())
	case kind == reflect.String:
		v.SetString(string(delimited))
	case kind == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		v.SetBytes(append([]byte{}, delimited...))
	case kind == reflect.Slice:
		v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
		return readValue(data, v.Index(v.Len()-1))
	case kind == reflect.Map:
		pair := []reflect.Value{reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()}
		err := readFields(delimited, []protowire.Number{1, 2}, func(i int) reflect.Value { return pair[i] })
		if v.IsNil() {
			v.Set(reflect.MakeMap(v.Type()))
		}
		v.SetMapIndex(pair[0], pair[1])
		return err
	case kind == reflect.Bool:
		v.SetBool(number != 0)
	case v.CanInt():
		v.SetInt(int64(number))
	case v.CanUint():
		v.SetUint(number)
	default:
		bits, _ := protowire.ConsumeFixed64(data)
		v.SetFloat(math.Float64frombits(bits))
	}
	return nil
}

var numbersByType sync.Map

func numbersOf(message reflect.Type) []protowire.Number {
	if known, ok := numbersByType.Load(message); ok {
		return known.([]protowire.Number)
	}
	numbers := make([]protowire.Number, message.NumField())
	for index := range numbers {
		number, err := strconv.Atoi(message.Field(index).Tag.Get("pb"))
		if err != nil {
			panic(fmt.Sprintf("stockade: %v is not a message of the protocol", message))
		}
		numbers[index] = protowire.Number(number)
	}
	numbersByType.Store(message, numbers)
	return numbers
}
