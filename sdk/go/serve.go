package stockade

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"net"
	"os"
	"runtime/debug"
	"slices"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
)

const (
	protocol = 1
	// Streamed events are dropped when their hooks are this far behind.
	maxQueued = 1000
)

// link is the connection to the host.
type link struct {
	connection *grpc.ClientConn
	stream     grpc.ClientStream
	welcome    wireWelcome
	sending    sync.Mutex
	cancels    sync.Map // by invocation id
	mirror     [][]byte
}

// Run serves the host until it shuts the extension down.
func (e *Extension) Run() error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	link, err := attach(ctx)
	if err != nil {
		return err
	}
	defer link.connection.Close()

	e.mutex.Lock()
	e.link = link
	for _, registration := range e.registrations {
		registration.announce()
	}
	e.mutex.Unlock()
	if err := link.send(&wireAttachRequest{Ready: &wireEmpty{}}); err != nil {
		return err
	}
	defer e.cleanUp(ctx)
	return e.serve(ctx)
}

func attach(ctx context.Context) (*link, error) {
	socket := os.Getenv("STOCKADE_SOCKET")
	if socket == "" {
		return nil, errors.New("this is a stockade extension; run it with: stockade -e FOLDER")
	}
	connection, err := grpc.NewClient("passthrough:///localhost",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		// Dialling by hand also keeps gRPC away from HTTP_PROXY.
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		}),
		grpc.WithDefaultCallOptions(grpc.ForceCodec(codec{}), grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	if err != nil {
		return nil, err
	}
	both := &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}
	stream, err := connection.NewStream(ctx, both, "/stockade.v1.ExtensionService/Attach")
	if err != nil {
		return nil, err
	}
	if err := stream.SendMsg(&wireAttachRequest{Hello: &wireHello{Protocol: protocol, Sdk: "go"}}); err != nil {
		return nil, err
	}
	var first wireAttachResponse
	if err := stream.RecvMsg(&first); err != nil {
		return nil, err
	}
	if first.Welcome == nil || first.Welcome.Protocol != protocol {
		return nil, fmt.Errorf("the host does not speak protocol %d; update the older one", protocol)
	}
	return &link{connection: connection, stream: stream, welcome: *first.Welcome}, nil
}

func (e *Extension) serve(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	queue := make(chan *wireInvocation, maxQueued)
	defer close(queue)
	go func() {
		for call := range queue {
			if _, err := e.invoke(ctx, call); err != nil {
				log.Print(err)
			}
		}
	}()
	for {
		var frame wireAttachResponse
		if err := e.link.stream.RecvMsg(&frame); err == io.EOF || frame.Shutdown != nil {
			return nil
		} else if err != nil {
			return err
		}
		switch {
		case frame.Registered != nil:
			e.registered(frame.Registered)
		case frame.Cancel != nil:
			if cancel, ok := e.link.cancels.Load(frame.Cancel.ID); ok {
				cancel.(context.CancelFunc)()
			}
		case frame.Invocation != nil:
			if err := e.accept(ctx, frame.Invocation, queue); err != nil {
				return err
			}
		}
	}
}

func (e *Extension) accept(ctx context.Context, call *wireInvocation, queue chan<- *wireInvocation) error {
	// Here, because the mirror must follow the stream's order.
	if history := historyOf(call); history != nil {
		if err := history.resolve(e.link.mirror); err != nil {
			return err
		}
		e.link.mirror = history.messages
	}
	if call.ID == 0 {
		select {
		case queue <- call:
		default:
		}
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	e.link.cancels.Store(call.ID, cancel)
	go func() {
		defer cancel()
		defer e.link.cancels.Delete(call.ID)
		reply, err := e.invoke(ctx, call)
		if ctx.Err() != nil {
			return
		}
		if reply.ID = call.ID; err == nil {
			err = e.link.send(&wireAttachRequest{Reply: &reply})
		}
		if err != nil {
			// If this cannot be sent either, the stream is gone, and serve will say so.
			_ = e.link.send(&wireAttachRequest{Reply: &wireReply{ID: call.ID, Failure: failureOf(err)}})
		}
	}()
	return nil
}

func historyOf(call *wireInvocation) *History {
	if call.Generate != nil {
		return call.Generate.Messages
	}
	if call.Event != nil {
		if history := historyIn(call.Event); history != nil {
			return *history
		}
	}
	return nil
}

func (e *Extension) invoke(ctx context.Context, call *wireInvocation) (reply wireReply, err error) {
	defer recoverInto(&err)
	var handle handler
	e.with(call.RegistrationID, func(registration *Registration) { handle = registration.handle })
	if handle == nil && call.Tool != nil {
		return reply, errors.New("this tool has been removed")
	} else if handle == nil && call.Generate != nil {
		return reply, errors.New("this provider has been removed")
	} else if handle == nil {
		return reply, nil
	}
	return handle(ctx, &Host{e.link, call.Session, call.ID}, call)
}

func (e *Extension) registered(answer *wireRegistered) {
	var refusal error
	if failure := answer.Failure; failure != nil && failure.Capability != "" {
		refusal = &Error{codes.PermissionDenied, failure.Message, failure.Capability}
	} else if failure != nil {
		refusal = &Error{Code: codes.InvalidArgument, Message: failure.Message}
	}
	e.with(answer.ID, func(registration *Registration) { registration.answer(refusal) })
}

func (e *Extension) with(id uint32, use func(*Registration)) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if id >= 1 && int(id) <= len(e.registrations) {
		use(e.registrations[id-1])
	}
}

func (e *Extension) cleanUp(ctx context.Context) {
	e.mutex.Lock()
	cleanups := e.cleanups
	e.mutex.Unlock()
	for _, cleanup := range slices.Backward(cleanups) {
		err := func() (err error) {
			defer recoverInto(&err)
			return cleanup(ctx, &Host{link: e.link})
		}()
		if err != nil {
			log.Print("a clean-up failed: ", err)
		}
	}
}

func recoverInto(err *error) {
	if value := recover(); value != nil {
		log.Printf("panic: %v\n%s", value, debug.Stack())
		*err = fmt.Errorf("panic: %v", value)
	}
}

func (l *link) send(frame *wireAttachRequest) error {
	data := marshal(frame)
	if limit := l.welcome.MaxMessageBytes; uint64(len(data)) > limit {
		return fmt.Errorf("%d MB is over the limit of %d MB for a message (limits.message_mb)", len(data)>>20, limit>>20)
	}
	l.sending.Lock()
	defer l.sending.Unlock()
	return l.stream.SendMsg(encoded(data))
}
