package stockade

import (
	"context"
	"fmt"
)

// Action answers props.executeExtensionAction. The result is anything that encodes as JSON.
type Action func(ctx context.Context, host *Host, args []JSON) (any, error)

// AddComponent draws a function in JSX in the web interface. data, which may be nil, gives props.data.
func (e *Extension) AddComponent(
	spec WebComponent,
	data func(context.Context, *Host) (any, error),
	actions map[string]Action,
) *Registration {
	spec.LoadData = data != nil
	answer := func(ctx context.Context, host *Host, asked *wireComponentAction) (any, error) {
		if asked == nil {
			return data(ctx, host)
		}
		action, known := actions[asked.Name]
		if !known {
			return nil, fmt.Errorf("there is no action %q", asked.Name)
		}
		var args []JSON
		if err := asked.Args.Decode(&args); err != nil {
			return nil, err
		}
		return action(ctx, host, args)
	}
	return e.add(wireRegistration{Component: &spec}, func(ctx context.Context, host *Host, call *wireInvocation) (wireReply, error) {
		value, err := answer(ctx, host, call.ComponentAction)
		if err != nil {
			return wireReply{}, err
		}
		text, err := encodeJSON(value)
		return wireReply{Component: text}, err
	})
}
