// The conformance extension, on the Go SDK.
package main

import (
	"context"
	"errors"
	"log"
	"strings"
	"sync"

	sdk "stockade/sdk"
)

type input struct {
	Value              sdk.JSON
	Message, Key, Name string
	Size               int
}

var (
	ext       = sdk.New()
	gates     sync.Map
	mutex     sync.Mutex
	collected strings.Builder
)

func tool[Out any](name string, run func(context.Context, *sdk.Host, input) (Out, error)) *sdk.Registration {
	return sdk.AddTool(ext, sdk.ToolSpec{Name: name, InputSchema: sdk.JSON(`{"type": "object"}`)}, run)
}

func gate(key string) chan struct{} {
	gate, _ := gates.LoadOrStore(key, make(chan struct{}))
	return gate.(chan struct{})
}

func store(ctx context.Context, host *sdk.Host, key string, value any) error {
	return host.Storage().Set(ctx, sdk.KeyValue{Key: key, Value: sdk.ToJSON(value)})
}

func echo(_ context.Context, _ *sdk.Host, in input) (any, error) {
	var value any
	err := in.Value.Decode(&value)
	return sdk.ToJSON(value), err
}

func addTools() {
	tool("echo", echo)
	tool("fail", func(_ context.Context, _ *sdk.Host, in input) (string, error) { return "", errors.New(in.Message) })
	tool("big", func(_ context.Context, _ *sdk.Host, in input) (string, error) {
		return strings.Repeat("x", in.Size), nil
	})
	tool("wait", func(ctx context.Context, host *sdk.Host, in input) (string, error) {
		host.Progress("waiting\n")
		select {
		case <-gate(in.Key):
			return "released", nil
		case <-ctx.Done():
			return "", store(context.WithoutCancel(ctx), host, in.Key, true)
		}
	})
	tool("release", func(_ context.Context, _ *sdk.Host, in input) (string, error) {
		close(gate(in.Key))
		return "ok", nil
	})
	tool("nest", func(ctx context.Context, host *sdk.Host, in input) (sdk.ToolResult, error) {
		return host.Tools().Call(ctx, sdk.CallRequest{Name: "echo", Input: sdk.ToJSON(map[string]any{"value": in.Value})})
	})
	tool("confirm", func(ctx context.Context, host *sdk.Host, _ input) (bool, error) {
		return host.UI().Confirm(ctx, sdk.ConfirmRequest{Title: "Go on?"})
	})
	tool("session", func(ctx context.Context, host *sdk.Host, _ input) (string, error) {
		info, err := host.Session().Info(ctx)
		return info.ID, err
	})
	tool("refused", func(ctx context.Context, host *sdk.Host, _ input) (sdk.JSON, error) {
		return host.Settings().Get(ctx, "model")
	})
	tool("grow", func(ctx context.Context, _ *sdk.Host, in input) (string, error) {
		return "ok", tool(in.Name, echo).Wait(ctx)
	})
	tool("streamed", func(context.Context, *sdk.Host, input) (string, error) {
		mutex.Lock()
		defer mutex.Unlock()
		return collected.String(), nil
	})
}

func addPair(mark, output, path string) {
	ext.OnInput(func(_ context.Context, _ *sdk.Host, event *sdk.InputEvent) (*sdk.InputChange, error) {
		return &sdk.InputChange{Text: new(event.Text + mark)}, nil
	})
	ext.OnUserBash(func(context.Context, *sdk.Host, *sdk.UserBashEvent) (*sdk.UserBashChange, error) {
		return &sdk.UserBashChange{Output: &output}, nil
	})
	ext.OnResourcesDiscover(func(_ context.Context, _ *sdk.Host, event *sdk.ResourcesDiscoverEvent) (*sdk.ResourcesDiscoverChange, error) {
		if event.Reason != "conformance" {
			return nil, nil
		}
		return &sdk.ResourcesDiscoverChange{SkillPaths: []string{path}}, nil
	})
}

func main() {
	addTools()
	addPair("!", "first", "a")
	addPair("?", "second", "b")
	ext.OnToolCall(func(_ context.Context, _ *sdk.Host, event *sdk.ToolCallEvent) (*sdk.ToolCallChange, error) {
		var in input
		if err := event.Input.Decode(&in); err != nil || string(in.Value) != `"blocked"` {
			return nil, err
		}
		return &sdk.ToolCallChange{Block: new("vetoed")}, nil
	}, "echo")
	ext.OnContext(func(_ context.Context, _ *sdk.Host, event *sdk.ContextEvent) (*sdk.ContextChange, error) {
		messages, texts := event.Messages.All(), []string{}
		for _, message := range messages {
			texts = append(texts, sdk.TextOf(message.Content))
		}
		added := sdk.Message{Role: sdk.RoleUser, Content: sdk.Text(strings.Join(texts, ","))}
		return &sdk.ContextChange{Messages: sdk.NewHistory(append(messages, added))}, nil
	})
	ext.OnTurnStart(func(ctx context.Context, host *sdk.Host, event *sdk.TurnStartEvent) error {
		return store(ctx, host, "turn", event.TurnIndex)
	})
	ext.OnMessageUpdate(func(_ context.Context, _ *sdk.Host, event *sdk.MessageUpdateEvent) error {
		mutex.Lock()
		defer mutex.Unlock()
		collected.WriteString(*event.Delta.Text)
		return nil
	})
	ext.Defer(func(ctx context.Context, host *sdk.Host) error { return store(ctx, host, "goodbye", true) })
	if err := ext.Run(); err != nil {
		log.Fatal(err)
	}
}
