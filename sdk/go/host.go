package stockade

import (
	"context"
	"errors"
	"strconv"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// Host makes context calls, one service at a time: host.Settings().Get(ctx, key). It stays usable after the
// invocation that brought it has ended.
type Host struct {
	link       *link
	session    string
	invocation uint64
}

// Error is a context call that the host refused, or that failed there.
type Error struct {
	Code    codes.Code
	Message string
	// Capability is the one that the extension lacks, if that is the reason.
	Capability string
}

func (e *Error) Error() string { return e.Message }

// Name is this extension's name.
func (h *Host) Name() string { return h.link.welcome.Name }

// Workspace is the workspace's path, which is readable only with a grant.
func (h *Host) Workspace() string { return h.link.welcome.Workspace }

// FrontEnd is tui, print, json, rpc, call and so on.
func (h *Host) FrontEnd() string { return h.link.welcome.FrontEnd }

// HasUI says whether anybody can answer a dialog.
func (h *Host) HasUI() bool { return h.link.welcome.HasUI }

// ForSession is a Host whose calls concern another session.
func (h *Host) ForSession(handle string) *Host { return &Host{h.link, handle, h.invocation} }

// Progress reports more output from a tool that is still running.
func (h *Host) Progress(text string) {
	// Progress is advisory: if it cannot be sent, the reply will fail in the same way.
	_ = h.link.send(&wireAttachRequest{Progress: &wireProgress{ID: h.invocation, Text: text}})
}

// call is the one place where gRPC's errors become ours.
func (h *Host) call(ctx context.Context, method string, request, response any) error {
	ctx = metadata.AppendToOutgoingContext(ctx,
		"stockade-session", h.session, "stockade-invocation", strconv.FormatUint(h.invocation, 10))
	var trailer metadata.MD
	limit := grpc.MaxCallSendMsgSize(int(h.link.welcome.MaxMessageBytes))
	err := h.link.connection.Invoke(ctx, method, request, response, grpc.Trailer(&trailer), limit)
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	failure := &Error{Code: status.Code(err), Message: status.Convert(err).Message()}
	if lacked := trailer.Get("stockade-capability-bin"); len(lacked) > 0 {
		failure.Capability = lacked[0]
	}
	return failure
}

func failureOf(err error) *wireFailure {
	failure := &wireFailure{Message: err.Error()}
	if refusal, ok := errors.AsType[*Error](err); ok {
		failure.Capability = refusal.Capability
	}
	return failure
}
