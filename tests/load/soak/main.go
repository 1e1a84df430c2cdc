// The soak's extension: see main.py.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"sync/atomic"

	sdk "stockade/sdk"
)

type input struct {
	Number int
	Act    string
}

func witness(file string, number int) {
	stream, err := os.OpenFile(os.Getenv("HOME")+"/"+file, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		log.Fatal(err)
	}
	defer stream.Close()
	fmt.Fprintf(stream, "%d\n", number)
}

func main() {
	name, guarded := os.Args[1], os.Args[2:]
	ext, schema := sdk.New(), sdk.JSON(`{"type": "object"}`)
	var busy atomic.Int64
	sdk.AddTool(ext, sdk.ToolSpec{Name: name, InputSchema: schema}, func(ctx context.Context, host *sdk.Host, in input) (string, error) {
		witness("ran", in.Number)
		busy.Add(1)
		defer busy.Add(-1)
		var err error
		switch in.Act {
		case "crash":
			os.Exit(9)
		case "hold":
			host.Progress("holding\n")
			<-ctx.Done()
		case "store":
			err = host.Storage().Set(ctx, sdk.KeyValue{Key: "last", Value: sdk.ToJSON(in.Number)})
		}
		return fmt.Sprint(name, " ", in.Number), err
	})
	sdk.AddTool(ext, sdk.ToolSpec{Name: name + "_busy", InputSchema: schema}, func(context.Context, *sdk.Host, input) (string, error) {
		return fmt.Sprint(busy.Load()), nil
	})
	ext.OnToolCall(func(_ context.Context, _ *sdk.Host, event *sdk.ToolCallEvent) (*sdk.ToolCallChange, error) {
		var in input
		if err := event.Input.Decode(&in); err != nil {
			return nil, err
		}
		switch in.Act {
		case "crash " + name:
			os.Exit(9)
		case "block " + name:
			return &sdk.ToolCallChange{Block: new("forbidden")}, nil
		}
		witness("passed", in.Number)
		return nil, nil
	}, guarded...)
	if err := ext.Run(); err != nil {
		log.Fatal(err)
	}
}
