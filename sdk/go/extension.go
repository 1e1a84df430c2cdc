// Package stockade is the SDK for writing stockade extensions in Go.
//
// Make an Extension, add tools and hooks to it, and call Run. Handlers run concurrently, each with a context
// that is cancelled when the host stops waiting for it. An error or a panic fails only that call.
package stockade

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"
)

// Extension holds what an extension offers. Its methods may be called at any time, from any goroutine.
type Extension struct {
	mutex         sync.Mutex
	registrations []*Registration
	cleanups      []func(context.Context, *Host) error
	link          *link
}

// Registration is one tool, hook or other contribution.
type Registration struct {
	extension *Extension
	wire      wireRegistration
	handle    handler
	answered  chan struct{}
	refusal   error
}

type handler func(context.Context, *Host, *wireInvocation) (wireReply, error)

// New makes an extension that offers nothing yet.
func New() *Extension { return &Extension{} }

// AddTool offers a tool. Unless spec has an InputSchema, it comes from In, a struct whose fields may carry
// `json` and `jsonschema` (description) tags. Out is a string, a ToolResult, an Image or anything that
// encodes as JSON.
func AddTool[In, Out any](e *Extension, spec ToolSpec, run func(context.Context, *Host, In) (Out, error)) *Registration {
	if spec.InputSchema == nil {
		schema, err := jsonschema.For[In](nil)
		if err != nil {
			panic(fmt.Sprintf("stockade: the arguments of the tool %s have no schema: %v", spec.Name, err))
		}
		spec.InputSchema = ToJSON(schema)
	}
	return e.add(wireRegistration{Tool: &spec}, func(ctx context.Context, host *Host, call *wireInvocation) (wireReply, error) {
		var input In
		if err := call.Tool.Input.Decode(&input); err != nil {
			return wireReply{}, fmt.Errorf("the arguments do not fit: %w", err)
		}
		output, err := run(ctx, host, input)
		if err != nil {
			return wireReply{}, err
		}
		result, err := toolResult(output)
		return wireReply{Tool: result}, err
	})
}

func toolResult(output any) (*ToolResult, error) {
	switch value := output.(type) {
	case string:
		return &ToolResult{Content: Text(value)}, nil
	case ToolResult:
		return &value, nil
	case *ToolResult:
		return value, nil
	case Image:
		return &ToolResult{Content: []Content{{Image: &value}}}, nil
	}
	text, err := encodeJSON(output)
	return &ToolResult{Content: Text(string(text))}, err
}

// AddCommand offers a slash command. complete, which may be nil, suggests arguments.
func (e *Extension) AddCommand(
	spec CommandSpec,
	run func(context.Context, *Host, *CommandInvocation) error,
	complete func(context.Context, *Host, *CommandInvocation) ([]Completion, error),
) *Registration {
	spec.Completes = complete != nil
	return e.add(wireRegistration{Command: &spec}, func(ctx context.Context, host *Host, call *wireInvocation) (wireReply, error) {
		if call.Completion == nil {
			return wireReply{}, run(ctx, host, call.Command)
		}
		items, err := complete(ctx, host, call.Completion)
		return wireReply{Completion: &wireCompletions{items}}, err
	})
}

// AddShortcut binds a key.
func (e *Extension) AddShortcut(spec ShortcutSpec, run func(context.Context, *Host) error) *Registration {
	return e.add(wireRegistration{Shortcut: &spec}, func(ctx context.Context, host *Host, _ *wireInvocation) (wireReply, error) {
		return wireReply{}, run(ctx, host)
	})
}

// AddRenderer draws entries or tool calls as styled lines.
func (e *Extension) AddRenderer(spec RendererSpec, draw func(context.Context, *Host, *RenderInvocation) ([]string, error)) *Registration {
	return e.add(wireRegistration{Renderer: &spec}, func(ctx context.Context, host *Host, call *wireInvocation) (wireReply, error) {
		lines, err := draw(ctx, host, call.Render)
		return wireReply{Render: &wireRendered{lines}}, err
	})
}

// OnBus listens to a channel of the bus between extensions.
func (e *Extension) OnBus(channel string, listen func(context.Context, *Host, *BusMessage) error) *Registration {
	return e.add(wireRegistration{Bus: &wireBusSubscription{channel}}, func(ctx context.Context, host *Host, call *wireInvocation) (wireReply, error) {
		return wireReply{}, listen(ctx, host, call.Bus)
	})
}

// AddFlag adds a flag to stockade's command line.
func (e *Extension) AddFlag(spec FlagSpec) *Registration {
	return e.add(wireRegistration{Flag: &spec}, nil)
}

// AddMode offers a mode.
func (e *Extension) AddMode(mode Mode) *Registration {
	return e.add(wireRegistration{Mode: &mode}, nil)
}

// AddProfile offers an agent profile.
func (e *Extension) AddProfile(profile Profile) *Registration {
	return e.add(wireRegistration{Profile: &profile}, nil)
}

// Defer runs cleanup at shutdown, the last one first. An error is logged, and does not stop the rest.
func (e *Extension) Defer(cleanup func(context.Context, *Host) error) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.cleanups = append(e.cleanups, cleanup)
}

// Wait returns once the host has accepted the registration, or with the reason that it did not.
func (r *Registration) Wait(ctx context.Context) error {
	select {
	case <-r.answered:
		return r.refusal
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Remove withdraws it.
func (r *Registration) Remove() {
	r.extension.mutex.Lock()
	defer r.extension.mutex.Unlock()
	r.wire, r.handle = wireRegistration{ID: r.wire.ID}, nil
	r.announce()
}

func (e *Extension) add(wire wireRegistration, handle handler) *Registration {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	wire.ID = uint32(len(e.registrations) + 1)
	registration := &Registration{extension: e, wire: wire, handle: handle, answered: make(chan struct{})}
	e.registrations = append(e.registrations, registration)
	registration.announce()
	return registration
}

// announce is called with the extension's mutex held.
func (r *Registration) announce() {
	if link := r.extension.link; link != nil {
		if err := link.send(&wireAttachRequest{Registration: &r.wire}); err != nil {
			r.answer(err)
		}
	}
}

func (r *Registration) answer(refusal error) {
	select {
	case <-r.answered:
	default:
		r.refusal = refusal
		close(r.answered)
	}
}

func (e *Extension) subscribe(event string, tools []string, hook func(context.Context, *Host, *wireEvent) (*wireEventResult, error)) *Registration {
	return e.add(wireRegistration{Hook: &wireSubscription{event, tools}}, func(ctx context.Context, host *Host, call *wireInvocation) (wireReply, error) {
		result, err := hook(ctx, host, call.Event)
		if err != nil || result == nil {
			return wireReply{}, err
		}
		for _, field := range memberOf(result) {
			if field.Kind() == reflect.Slice && !field.IsNil() && field.Len() == 0 {
				return wireReply{}, errors.New("a hook cannot empty a list: leave an item in it, or block")
			}
		}
		if changed := historyIn(result); changed != nil {
			*changed = (*changed).since(*historyIn(call.Event))
		}
		return wireReply{Event: result}, nil
	})
}

// memberOf gives the fields of whichever member of an event or a result is set.
func memberOf(oneof any) (fields []reflect.Value) {
	for _, member := range reflect.ValueOf(oneof).Elem().Fields() {
		if !member.IsNil() {
			for _, field := range member.Elem().Fields() {
				fields = append(fields, field)
			}
		}
	}
	return fields
}

func historyIn(oneof any) **History {
	for _, field := range memberOf(oneof) {
		if history, ok := field.Addr().Interface().(**History); ok && *history != nil {
			return history
		}
	}
	return nil
}
