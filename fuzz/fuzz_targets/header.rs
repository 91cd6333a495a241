//! Any header is delivered, and whatever the node then writes reads back within the budget.
#![no_main]

use antecede::memory::HeaderMap;
use antecede::transport::{HEADER, Route, Subscription};
use antecede::{Node, Publisher, Register, Stamp, Stamping, causal_sort};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = Stamp::from_header(bytes);

    // Split in two, so that stamps also meet each other, and encoded, so that the fuzzer's
    // changes land on the envelope.
    let node = Node::builder("fuzz").build().unwrap();
    let (subscription, mut register, mut stamps) = (
        Subscription::new(&node, "fuzz"),
        Register::new(),
        Vec::new(),
    );
    let (first, second) = bytes.split_at(bytes.len() / 2);
    for envelope in [bytes, first, second] {
        let header = format!(
            "1.{}",
            base64_simd::URL_SAFE_NO_PAD.encode_to_string(envelope)
        );
        let causality = subscription.deliver(
            &HeaderMap::from([(HEADER.into(), header.into())]),
            Route::new("fuzz"),
        );
        if let Some(stamp) = causality.stamp() {
            register.apply(stamp, ());
            stamps.push(stamp.clone());
            // A write on its key inherits its account, and is judged against it.
            let keyed = node.publisher().key(stamp.key().unwrap_or("k"));
            send(&keyed.replying_to(&causality));
            send(&keyed);
        }
    }
    causal_sort(&mut stamps, |stamp| stamp);

    send(&node.publisher().key("k").scope("s").based_on(&register));
});

fn send(publisher: &Publisher) {
    let mut headers = HeaderMap::new();
    publisher.prepare(&mut headers, Route::new("fuzz")).sent();
    let written = &headers[HEADER];
    assert!(written.len() <= 3072);
    Stamp::from_header(written).unwrap();
}
