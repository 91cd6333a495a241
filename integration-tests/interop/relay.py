"""A stock client that knows nothing of Antecede: relay.py URL FROM TO."""

import asyncio
import sys

import nats
import pika


def relay_amqp(url: str, source: str, target: str) -> None:
    with pika.BlockingConnection(pika.URLParameters(url)) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        _, properties, body = channel.basic_get(f"{source}.peer", auto_ack=True)
        assert properties is not None and properties.headers is not None and body is not None
        as_text = properties.headers
        as_bytes = {name: str(value).encode() for name, value in as_text.items()}
        print(body.hex(), as_text["foreign"])
        for headers in (as_text, as_bytes):
            channel.basic_publish(target, "", body, pika.BasicProperties(headers=dict(headers)))
        channel.basic_publish(target, "", b"plain")


async def relay_nats(url: str, source: str, target: str) -> None:
    client = await nats.connect(url)
    stream = client.jetstream()
    message = await (await stream.subscribe(source)).next_msg(timeout=30)
    assert message.headers is not None
    print(message.data.hex(), message.headers["foreign"])
    await stream.publish(target, message.data, headers=message.headers)
    await stream.publish(target, b"plain")
    await client.close()


if __name__ == "__main__":
    if sys.argv[1].startswith("amqp"):
        relay_amqp(*sys.argv[1:])
    else:
        asyncio.run(relay_nats(*sys.argv[1:]))
