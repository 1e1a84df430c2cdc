package stockade

import (
	"context"
	"errors"
	"time"
)

// ProviderError says why a provider's reply failed, and whether trying again may help.
type ProviderError struct {
	Message   string
	Retryable bool
	// RetryAfter is the pause that the endpoint asked for. With zero, the host chooses one.
	RetryAfter time.Duration
	// ContextOverflow says that the conversation is too long. The host compacts it and tries once more.
	ContextOverflow bool
}

func (e *ProviderError) Error() string { return e.Message }

// TextChunk is a piece of a reply's text.
func TextChunk(text string) Chunk { return Chunk{Text: &text} }

// AddProvider offers models. generate makes one reply, and hands each piece to send, which fails once the host
// no longer waits.
func (e *Extension) AddProvider(
	spec ProviderSpec,
	generate func(ctx context.Context, host *Host, request *ProviderRequest, send func(Chunk) error) error,
) *Registration {
	return e.add(wireRegistration{Provider: &spec}, func(ctx context.Context, host *Host, call *wireInvocation) (wireReply, error) {
		err := generate(ctx, host, call.Generate, func(chunk Chunk) error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return host.link.send(&wireAttachRequest{Streamed: &wireStreamed{ID: call.ID, Chunk: &chunk}})
		})
		advice, ok := errors.AsType[*ProviderError](err)
		if !ok {
			return wireReply{}, err
		}
		failure := &wireProviderFailure{Message: err.Error(), Retryable: advice.Retryable, ContextOverflow: advice.ContextOverflow}
		if advice.RetryAfter > 0 {
			failure.RetryAfterSeconds = new(advice.RetryAfter.Seconds())
		}
		return wireReply{ProviderFailure: failure}, nil
	})
}
