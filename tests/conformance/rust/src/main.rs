//! The core of the conformance extension, on tonic, with no SDK: a handshake, a tool and a guard.

use std::{env, error::Error};

use serde_json::Value;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::transport::{Endpoint, Uri};

#[allow(dead_code, clippy::all)]
mod pb {
    tonic::include_proto!("stockade.v1");
}

use pb::{attach_request::Frame as Sent, attach_response::Frame as Received};

type Fallible<T> = Result<T, Box<dyn Error>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Fallible<()> {
    let channel = Endpoint::from_shared(format!("unix://{}", env::var("STOCKADE_SOCKET")?))?
        .origin(Uri::from_static("http://localhost"))
        .connect()
        .await?;
    let mut client = pb::extension_service_client::ExtensionServiceClient::new(channel)
        .max_decoding_message_size(usize::MAX);

    let (outbox, frames) = mpsc::unbounded_channel();
    let send = |frame| outbox.send(pb::AttachRequest { frame: Some(frame) });
    send(Sent::Hello(pb::Hello { protocol: 1, sdk: "tonic".into() }))?;
    let mut inbox = client.attach(UnboundedReceiverStream::new(frames)).await?.into_inner();

    while let Some(response) = inbox.message().await? {
        match response.frame {
            Some(Received::Welcome(_)) => {
                for (id, kind) in (1..).zip(registrations()) {
                    send(Sent::Registration(pb::Registration { id, kind: Some(kind) }))?;
                }
                send(Sent::Ready(pb::Empty {}))?;
            }
            Some(Received::Invocation(pb::Invocation { id, kind, .. })) if id != 0 => {
                let kind = answer(kind).unwrap_or_else(|error| {
                    let failure = pb::Failure { message: error.to_string(), ..Default::default() };
                    Some(pb::reply::Kind::Failure(failure))
                });
                send(Sent::Reply(pb::Reply { id, kind }))?;
            }
            Some(Received::Shutdown(_)) => break,
            _ => {}
        }
    }
    Ok(())
}

fn registrations() -> [pb::registration::Kind; 2] {
    let schema = r#"{"type": "object", "properties": {"value": {}}, "required": ["value"]}"#;
    [
        pb::registration::Kind::Tool(pb::ToolSpec {
            name: "echo".into(),
            description: "Return the value as JSON.".into(),
            input_schema: Some(pb::Json { text: schema.into() }),
            ..Default::default()
        }),
        pb::registration::Kind::Hook(pb::Subscription {
            event: "tool_call".into(),
            tool_names: vec!["echo".into()],
        }),
    ]
}

fn answer(invocation: Option<pb::invocation::Kind>) -> Fallible<Option<pb::reply::Kind>> {
    Ok(match invocation {
        Some(pb::invocation::Kind::Tool(call)) => {
            let text = pb::content::Kind::Text(value(call.input)?.to_string());
            let content = vec![pb::Content { kind: Some(text) }];
            Some(pb::reply::Kind::Tool(pb::ToolResult { content, ..Default::default() }))
        }
        Some(pb::invocation::Kind::Event(pb::Event { kind: Some(pb::event::Kind::ToolCall(call)) })) => {
            (value(call.input)? == "blocked").then(|| {
                let veto = pb::ToolCallChange { block: Some("vetoed".into()), ..Default::default() };
                let kind = Some(pb::event_result::Kind::ToolCall(veto));
                pb::reply::Kind::Event(pb::EventResult { kind })
            })
        }
        _ => None,
    })
}

fn value(input: Option<pb::Json>) -> Fallible<Value> {
    let arguments: Value = serde_json::from_str(&input.unwrap_or_default().text)?;
    Ok(arguments["value"].clone())
}
