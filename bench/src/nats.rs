//! Core NATS and JetStream, end to end: one connection publishes and another consumes.

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use antecede::{Node, Ordered, Stamping, Telemetry};
use anyhow::{Context as _, Result, anyhow};
use async_nats::jetstream::{consumer::pull, stream};
use async_nats::{Client, HeaderMap, HeaderName, HeaderValue, Message, Subject};
use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use opentelemetry::propagation::{Extractor, Injector, TextMapPropagator};
use opentelemetry::trace::{SpanKind, TraceContextExt, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracer;
use tokio::sync::Mutex;

use crate::fleet::{self, ENTRIES, NO_STACK, PAYLOAD, constant_header, pair, unique};
use crate::harness::{Bench, Side};
use crate::peers::{Crdts, Peer};

const MESSAGES: usize = 20_000;
const NAME: HeaderName = HeaderName::from_static("antecede");
const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
/// Confirms in flight.
pub(crate) const WINDOW: usize = 500;

pub(crate) fn url() -> String {
    fleet::url("NATS_URL", "nats://127.0.0.1:4222")
}

pub(crate) async fn connect() -> Result<Client> {
    async_nats::connect(url()).await.context(NO_STACK)
}

fn payload() -> Bytes {
    Bytes::from_static(&PAYLOAD)
}

/// A round ends when the last of `count` messages is consumed. Each end is a task of its own.
pub(crate) fn end_to_end<'a, F, S>(
    bench: &'a Bench,
    name: &'static str,
    count: usize,
    mut send_all: impl FnMut() -> F + 'a,
    inbox: S,
) -> Side<'a>
where
    F: Future<Output = Result<()>> + Send + 'static,
    S: Stream<Item = ()> + Send + 'static,
{
    // Streams of some clients must be dropped on the runtime.
    struct OnRuntime<'a, T>(Option<T>, &'a Bench);
    impl<T: Clone> OnRuntime<'_, T> {
        fn share(&self) -> T {
            self.0.clone().expect("present until dropped")
        }
    }
    impl<T> Drop for OnRuntime<'_, T> {
        fn drop(&mut self) {
            let _runtime = self.1.runtime.enter();
            self.0.take();
        }
    }
    let inbox = OnRuntime(Some(Arc::new(Mutex::new(Box::pin(inbox)))), bench);
    Side::new(name, count, move || {
        let inbox = inbox.share();
        let consume = bench
            .runtime
            .spawn(async move { inbox.lock().await.as_mut().take(count).count().await });
        let publish = bench.runtime.spawn(send_all());
        bench.runtime.block_on(async {
            publish.await??;
            let consumed = tokio::time::timeout(Duration::from_secs(30), consume).await??;
            (consumed == count)
                .then_some(())
                .context("the consumer ended")
        })
    })
}

/// The bare client. `headers` makes each message's, and what it also returns lives through the
/// publish.
fn bare<'a, G: Send + 'static>(
    bench: &'a Bench,
    name: &'static str,
    headers: impl FnMut() -> (HeaderMap, G) + Send + 'static,
    mut receive: impl FnMut(&Message) + Send + 'static,
) -> Result<Side<'a>> {
    let (subject, headers) = (Subject::from(unique()), Arc::new(Mutex::new(headers)));
    let (client, inbox) = bench.runtime.block_on(async {
        let inbox = connect().await?.subscribe(subject.clone()).await?;
        anyhow::Ok((connect().await?, inbox))
    })?;
    let send_all = move || {
        let (client, subject, headers) = (client.clone(), subject.clone(), headers.clone());
        async move {
            let mut headers = headers.lock().await;
            for _ in 0..MESSAGES {
                let (headers, _span) = headers();
                client
                    .publish_with_headers(subject.clone(), headers, payload())
                    .await?;
            }
            Ok(())
        }
    };
    Ok(end_to_end(
        bench,
        name,
        MESSAGES,
        send_all,
        inbox.map(move |message| receive(black_box(&message))),
    ))
}

fn wrapped<'a>(
    bench: &'a Bench,
    name: &'static str,
    [from, to]: [Node; 2],
    ordered: bool,
) -> Result<Side<'a>> {
    let subject = Subject::from(unique());
    let (mut client, inbox) = bench.runtime.block_on(async {
        let inbox = antecede_nats::wrap(connect().await?, &to)
            .subscribe(subject.clone())
            .await?;
        anyhow::Ok((antecede_nats::wrap(connect().await?, &from), inbox))
    })?;
    let inbox = match ordered {
        true => {
            client = client.scope("orders");
            Ordered::new(&to, "orders").source(inbox)?.left_stream()
        }
        false => inbox.right_stream(),
    };
    let send_all = move || {
        let (client, subject) = (client.clone(), subject.clone());
        async move {
            for _ in 0..MESSAGES {
                client.publish(subject.clone(), payload()).await?;
            }
            Ok(())
        }
    };
    Ok(end_to_end(
        bench,
        name,
        MESSAGES,
        send_all,
        inbox.map(|message| drop(black_box(message))),
    ))
}

/// Makes headers from values that are parsed already, which is the cheapest that the client allows.
fn constant(
    values: &[(HeaderName, &str)],
) -> Result<impl Fn() -> HeaderMap + Clone + Send + use<>> {
    let values = values
        .iter()
        .map(|(name, value)| Ok((name.clone(), value.parse::<HeaderValue>()?)))
        .collect::<Result<Vec<_>>>()?;
    Ok(move || values.iter().cloned().collect())
}

pub(crate) fn run(bench: &Bench) -> Result<()> {
    let unsampled = fleet::unsampled()?;
    let (all, stamp) = (
        constant_header(&pair(Some(&unsampled))?[0]),
        constant_header(&pair(None)?[0]),
    );
    let limit = |name, values: &[(HeaderName, &str)]| {
        let headers = constant(values)?;
        bare(bench, name, move || (headers(), ()), |_| ())
    };

    if bench.wants(&[
        "nats/peer",
        "nats/limit",
        "nats/limit-2-headers",
        "nats/limit-no-otel",
        "nats/no-header",
        "ordering/nats",
    ]) {
        let [mut from, mut to] = [0, ENTRIES].map(|own| Crdts::<String>::knowing(own, 1..ENTRIES));
        let send = move || {
            (
                HeaderMap::from_iter([(
                    NAME,
                    async_nats::header::IntoHeaderValue::into_header_value(from.send()),
                )]),
                (),
            )
        };
        let receive = move |message: &Message| {
            message
                .headers
                .iter()
                .filter_map(|all| all.get(NAME))
                .for_each(|it| to.receive(it.as_str()))
        };
        let sides = vec![
            wrapped(bench, "ours", pair(Some(&unsampled))?, false)?,
            wrapped(bench, "ordered", pair(Some(&unsampled))?, true)?,
            wrapped(bench, "no telemetry", pair(None)?, false)?,
            bare(bench, "crdts, names", send, receive)?,
            limit("one constant header", &[(NAME, &all)])?,
            limit("a constant stamp", &[(NAME, &stamp)])?,
            limit(
                "two constant headers",
                &[(NAME, &stamp), (TRACEPARENT, &"0".repeat(55))],
            )?,
            limit("no header", &[])?,
        ];
        let timings = bench.race(31, sides)?;
        bench.report("nats/peer", &timings, "ours", &["crdts, names"]);
        bench.report("nats/limit", &timings, "ours", &["one constant header"]);
        bench.report(
            "nats/limit-2-headers",
            &timings,
            "ours",
            &["two constant headers"],
        );
        bench.report(
            "nats/limit-no-otel",
            &timings,
            "no telemetry",
            &["a constant stamp"],
        );
        bench.report("nats/no-header", &timings, "ours", &["no header"]);
        bench.report("ordering/nats", &timings, "ordered", &["ours"]);
    }
    bench.case("traced/manual", 31, || {
        let sampled = fleet::sampled();
        Ok(vec![
            wrapped(bench, "ours", pair(Some(&sampled))?, false)?,
            by_hand(bench, &sampled, &stamp)?,
        ])
    })?;
    if bench.wants(&["request/median", "request/p99"]) {
        requests(bench, &unsampled, &all)?;
    }
    if bench.wants(&["jetstream/limit"]) {
        jetstream(bench, &unsampled, &all)?;
    }
    Ok(())
}

struct Carrier<T>(T);

impl Injector for Carrier<&mut HeaderMap> {
    fn set(&mut self, key: &str, value: String) {
        if !value.is_empty() {
            self.0.insert(key, value);
        }
    }
}

impl Extractor for Carrier<&Message> {
    fn get(&self, key: &str) -> Option<&str> {
        Some(self.0.headers.as_ref()?.get(key)?.as_str())
    }

    fn keys(&self) -> Vec<&str> {
        Vec::new()
    }
}

/// The limit, with the send and process spans that the conventions ask for.
fn by_hand<'a>(bench: &'a Bench, telemetry: &Telemetry, stamp: &str) -> Result<Side<'a>> {
    fn start(
        tracer: &SdkTracer,
        operation: &'static str,
        kind: SpanKind,
        subject: &str,
        parent: &Context,
    ) -> Context {
        let attributes = [
            KeyValue::new("messaging.system", "nats"),
            KeyValue::new("messaging.operation.name", operation),
            KeyValue::new("messaging.operation.type", operation),
            KeyValue::new("messaging.destination.name", subject.to_owned()),
            KeyValue::new("messaging.message.body.size", PAYLOAD.len() as i64),
        ];
        let builder = tracer
            .span_builder(format!("{operation} {subject}"))
            .with_kind(kind)
            .with_attributes(attributes);
        parent.with_span(builder.start_with_context(tracer, parent))
    }
    let [sender, receiver] = [(); 2].map(|()| telemetry.tracer_provider().tracer("by hand"));
    let (constant, subject) = (constant(&[(NAME, stamp)])?, unique());
    let send = move || {
        let (mut headers, context) = (
            constant(),
            start(
                &sender,
                "send",
                SpanKind::Producer,
                &subject,
                &Context::current(),
            ),
        );
        TraceContextPropagator::new().inject_context(&context, &mut Carrier(&mut headers));
        (headers, context)
    };
    let receive = move |message: &Message| {
        start(
            &receiver,
            "process",
            SpanKind::Consumer,
            &message.subject,
            &TraceContextPropagator::new().extract(&Carrier(message)),
        );
    };
    bare(bench, "hand-written spans", send, receive)
}

fn requests(bench: &Bench, telemetry: &Telemetry, header: &str) -> Result<()> {
    const REQUESTS: usize = 1000;
    let ([from, to], headers, [ours, theirs]) = (
        pair(Some(telemetry))?,
        constant(&[(NAME, header)])?,
        [(); 2].map(|()| Subject::from(unique())),
    );
    let client = bench.runtime.block_on(async {
        let (server, headers) = (antecede_nats::wrap(connect().await?, &to), headers.clone());
        let (mut wrapped, mut bare) = (
            server.subscribe(ours.clone()).await?,
            server.raw().subscribe(theirs.clone()).await?,
        );
        server.flush().await?;
        let raw = server.raw().clone();
        tokio::spawn(async move {
            while let Some(request) = wrapped.next().await {
                server
                    .replying_to(&request)
                    .publish(request.reply.context("no reply subject")?, payload())
                    .await?;
            }
            anyhow::Ok(())
        });
        tokio::spawn(async move {
            while let Some(request) = bare.next().await {
                raw.publish_with_headers(
                    request.reply.context("no reply subject")?,
                    headers(),
                    payload(),
                )
                .await?;
            }
            anyhow::Ok(())
        });
        anyhow::Ok(antecede_nats::wrap(connect().await?, &from))
    })?;
    let percentile = |name, is_wrapped: bool, percent: usize| {
        let (client, headers, ours, theirs) = (&client, &headers, &ours, &theirs);
        Side::timed(name, 1, move || {
            let mut times = Vec::new();
            bench.runtime.block_on(async {
                for _ in 0..REQUESTS {
                    let start = Instant::now();
                    match is_wrapped {
                        true => drop(client.request(ours.clone(), payload()).await?),
                        false => drop(
                            client
                                .raw()
                                .request_with_headers(theirs.clone(), headers(), payload())
                                .await?,
                        ),
                    }
                    times.push(start.elapsed());
                }
                Ok(*times.select_nth_unstable(REQUESTS * percent / 100).1)
            })
        })
    };
    for (case, percent) in [("request/median", 50), ("request/p99", 99)] {
        bench.case(case, 15, || {
            Ok(vec![
                percentile("ours", true, percent),
                percentile("one constant header", false, percent),
            ])
        })?;
    }
    Ok(())
}

fn jetstream(bench: &Bench, telemetry: &Telemetry, header: &str) -> Result<()> {
    const MESSAGES: usize = 5000;
    let ([from, to], headers, subjects) = (
        pair(Some(telemetry))?,
        constant(&[(NAME, header)])?,
        [(); 2].map(|()| unique()),
    );
    let (context, ours, theirs) = bench.runtime.block_on(async {
        let reader = antecede_nats::jetstream::new(antecede_nats::wrap(connect().await?, &to));
        let mut consumers = Vec::new();
        for name in subjects.clone() {
            let stream = reader
                .create_stream(stream::Config {
                    name,
                    max_messages: 10 * MESSAGES as i64,
                    ..Default::default()
                })
                .await?;
            consumers.push(stream.create_consumer(pull::Config::default()).await?);
        }
        let writer = antecede_nats::jetstream::new(antecede_nats::wrap(connect().await?, &from));
        anyhow::Ok((
            writer,
            consumers[0].messages().await?,
            consumers[1].raw().messages().await?,
        ))
    })?;

    // The wrapper and the client have the same methods, but no trait in common.
    macro_rules! side {
        ($name:literal, $subject:expr, $inbox:expr, |$context:ident, $to:ident, $headers:ident| $publish:expr) => {{
            let (context, headers, subject) =
                (context.clone(), headers.clone(), Subject::from(&*$subject));
            let send_all = move || {
                let ($context, $headers, $to) = (context.clone(), headers.clone(), subject.clone());
                async move {
                    let mut acks = std::collections::VecDeque::new();
                    for sent in 1..=MESSAGES {
                        acks.push_back($publish.await?);
                        while acks.len() > if sent < MESSAGES { WINDOW } else { 0 } {
                            acks.pop_front().context("not empty")?.await?;
                        }
                    }
                    Ok(())
                }
            };
            let acked =
                $inbox.then(async |message| message?.ack().await.map_err(|error| anyhow!(error)));
            end_to_end(
                bench,
                $name,
                MESSAGES,
                send_all,
                acked
                    .take_while(|result| std::future::ready(result.is_ok()))
                    .map(drop),
            )
        }};
    }
    let sides = vec![
        side!("ours", subjects[0], ours, |context, to, _headers| context
            .publish(to.clone(), payload())),
        side!(
            "one constant header",
            subjects[1],
            theirs,
            |context, to, headers| context.raw().publish_with_headers(
                to.clone(),
                headers(),
                payload()
            )
        ),
    ];
    bench.case("jetstream/limit", 41, || Ok(sides))?;
    bench.runtime.block_on(futures_util::future::try_join_all(
        subjects.iter().map(|name| context.delete_stream(name)),
    ))?;
    Ok(())
}
