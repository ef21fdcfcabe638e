"""What users write today. `python peers.py NAME ARGUMENT... --OPTION=VALUE...` runs one."""

import sys
import time
from itertools import product


def pipeline():
    from river import linear_model, preprocessing

    return preprocessing.StandardScaler() | linear_model.LinearRegression()


def learn(model, record):
    y = record.pop("y")
    prediction = model.predict_one(record)
    model.learn_one(record, y)
    return {"y": y, "prediction": prediction}


def river(path):
    import csv
    from collections import defaultdict

    models = defaultdict(pipeline)
    with open(path) as file:
        for row in csv.DictReader(file):
            model = models[row.pop("symbol", None)]
            learn(model, {name: float(text) for name, text in row.items()})


def vowpal_wabbit(path):
    import vowpalwabbit

    vowpalwabbit.Workspace(arg_list=["-d", path, "--quiet"]).finish()


def pandas_sklearn(path):
    import pandas as pd
    from sklearn.linear_model import LinearRegression

    table = pd.read_csv(path)
    y = table.pop("y")
    LinearRegression().fit(table, y)


def polars_numpy(path):
    """The normal equations in plain floats, with a small ridge and the file in memory."""
    import numpy as np
    import polars as pl

    table = pl.read_csv(path).to_numpy(writable=True)
    table -= table.mean(axis=0)
    products = table.T @ table
    np.linalg.solve(products[:-1, :-1] + np.eye(len(products) - 1), products[:-1, -1])


def scan(*paths):
    import polars as pl

    if paths == ("-",):
        return pl.scan_csv(sys.stdin.buffer.read())
    if (kind := paths[0].rpartition(".")[2]) == "xlsx":
        return pl.read_excel(paths[0]).lazy()
    return {"jsonl": pl.scan_ndjson, "parquet": pl.scan_parquet}.get(kind, pl.scan_csv)(list(paths))


def polars_parse(path):
    scan(path).collect()


def spec(learner, names, column="model", **options):
    import polars_online

    features = [name for name in names if name.startswith("x")]
    make = getattr(polars_online.spec, learner)
    targets = [name for name in names if name.startswith("y")]
    return make(column, targets=targets, features=features, **{"half_life": float("inf")} | options)


def polars_online(*paths, learner="sgd", output=None, intervals=None, task=None, state=None):
    import polars as pl
    import polars_online  # noqa: F401

    frame, options = scan(*paths), {"group": "symbol"} if task else {}
    if task == "horizon":
        frame = frame.with_columns(pl.col("y").shift(-5).over("symbol"))
        options["embargo"] = 5
    elif task == "derived":
        frame = frame.select(
            "symbol",
            pl.col("y", "x0").pct_change().over("symbol"),
            pl.col("x1").ewm_mean(span=10, adjust=False).over("symbol"),
            pl.col("x2").shift(3).over("symbol"),
        )
    options |= {"conformal": 0.9, "emit_zscore": True} if intervals else {}
    if task == "predict":
        fitted = frame.online.predict(state)
    else:
        specs = [spec(learner, frame.collect_schema().names(), **options)]
        fitted = frame.online.fit_predict(specs, save_state=state)
    fields = ["pred_y", *(["lo_y", "hi_y", "zscore_y"] if intervals else [])]
    rows = fitted.select("y", pl.col("model").struct.field(*fields))
    if output:
        (rows.sink_csv if output.endswith("csv") else rows.sink_ndjson)(output)
    else:
        rows.select((pl.col("y") - pl.col("pred_y")).pow(2).mean()).collect(engine="streaming")


def polars_online_many(path, half_lives):
    """Both learners at each half-life, scored in one pass."""
    import polars as pl
    import polars_online  # noqa: F401

    frame, grid = scan(path), product(("sgd", "rls"), half_lives.split(","))
    names, models = frame.collect_schema().names(), {f"m{n}": each for n, each in enumerate(grid)}
    specs = [spec(kind, names, m, half_life=float(life)) for m, (kind, life) in models.items()]
    errors = {each: pl.col("y") - pl.col(each).struct.field("pred_y") for each in models}
    squares = frame.online.fit_predict(specs).select(**errors).select(pl.all().pow(2).mean())
    squares.collect(engine="streaming")


def polars_online_in_memory(path, learner, predict=None):
    """Print the seconds for a frame that is already read."""
    import polars_online
    from measure import fastest

    def fitted(rows):
        options = {"group": "symbol"} if "symbol" in rows.columns else {}
        bank = polars_online.ModelBank([spec(learner, rows.columns, **options)])
        bank.fit_predict(rows)
        return bank

    frame = scan(path).collect()
    work = fitted(frame[:1000]).predict if predict else fitted
    print(fastest(lambda: work(frame)))


def polars_online_rolling(path, window):
    import polars_online
    from measure import fastest

    frame, each_row = scan(path).collect(), {"solve_every": 0, "coef_every": 0}
    specs = [spec("ewridge", frame.columns, window_size=int(window), **each_row)]
    print(fastest(lambda: polars_online.ModelBank(specs).fit_predict(frame)))


def polars_ols_rolling(path, window):
    import polars as pl
    import polars_ols  # noqa: F401
    from measure import fastest

    frame, options = scan(path).collect(), {"add_intercept": True, "mode": "coefficients"}
    betas = pl.col("y").least_squares.rolling_ols(
        *frame.columns[:-1], window_size=int(window), **options
    )
    print(fastest(lambda: frame.select(betas)))


def deserializer(form, registry):
    """From a framed message to a dict."""
    from confluent_kafka.schema_registry import SchemaRegistryClient, avro, protobuf
    from confluent_kafka.serialization import SerializationContext
    from google.protobuf import descriptor_pb2, message_factory

    client, context = SchemaRegistryClient({"url": registry}), SerializationContext(form, "value")
    if form == "avro":
        read = avro.AvroDeserializer(client)
        return lambda value: read(value, context)
    names = [*(f"x{j}" for j in range(10)), "y"]
    fields = [{"name": name, "number": n, "type": 1} for n, name in enumerate(names, start=1)]
    file = descriptor_pb2.FileDescriptorProto(
        name="r", message_type=[{"name": "R", "field": fields}]
    )
    read = protobuf.ProtobufDeserializer(message_factory.GetMessages([file])["R"])
    return lambda value: {field.name: x for field, x in read(value, context).ListFields()}


def confluent(address, topic, count, to=None, registry=None):
    import confluent_kafka
    import orjson

    decode = deserializer(topic, registry) if registry else orjson.loads
    cluster = {"bootstrap.servers": address}
    consumer = confluent_kafka.Consumer(cluster | {"group.id": "peer", "enable.auto.commit": False})
    consumer.assign([confluent_kafka.TopicPartition(topic, 0, 0)])
    model, left, producer = pipeline(), int(count), to and confluent_kafka.Producer(cluster)
    while left:
        for message in consumer.consume(min(left, 10_000), 1):
            row, left = learn(model, decode(message.value())), left - 1
            if to:
                producer.produce(to, orjson.dumps(row), b"")
        if to:
            producer.poll(0)
    if to:
        producer.flush()


def confluent_publish(address, topic, path):
    import confluent_kafka

    producer = confluent_kafka.Producer({"bootstrap.servers": address})
    frame = scan(path).collect()
    for part in frame.iter_slices(min(550_000 // frame.width, 50_000)):
        for line in part.write_ndjson().splitlines():
            producer.produce(topic, line)
        producer.flush()


def kafka_values(address, topic):
    import kafka

    consumer = kafka.KafkaConsumer(
        bootstrap_servers=address, max_poll_records=10_000, auto_offset_reset="earliest"
    )
    consumer.assign([kafka.TopicPartition(topic, 0)])
    while True:
        for messages in consumer.poll(1000).values():
            yield from (message.value for message in messages)


def kafka_python(address, topic, count):
    import json
    from itertools import islice

    model = pipeline()
    for value in islice(kafka_values(address, topic), int(count)):
        learn(model, json.loads(value))


def answer_each(values):
    import orjson

    model = pipeline()
    for value in values:
        (record := orjson.loads(value)).pop("time")
        sys.stdout.buffer.write(orjson.dumps(learn(model, record)) + b"\n")
        sys.stdout.buffer.flush()


def kafka_python_live(address, topic):
    answer_each(kafka_values(address, topic))


def confluent_live(address, topic):
    import confluent_kafka

    options = {"bootstrap.servers": address, "group.id": "peer", "socket.nagle.disable": True}
    consumer = confluent_kafka.Consumer(options | {"enable.auto.commit": False})
    consumer.assign([confluent_kafka.TopicPartition(topic, 0, 0)])
    answer_each(message.value() for message in iter(consumer.poll, None))


def river_fastapi(path, port):
    """It learns from a file on one thread, and answers on another."""
    import threading

    import orjson
    import uvicorn
    from fastapi import FastAPI

    app, model, lock = FastAPI(), pipeline(), threading.Lock()

    def follow():
        with open(path, "rb") as file:
            while True:
                for line in file:
                    (record := orjson.loads(line)).pop("time")
                    with lock:
                        learn(model, record)
                time.sleep(0.001)

    @app.post("/predict")
    async def predict(record: dict[str, float]):
        with lock:
            return {"prediction": model.predict_one(record)}

    threading.Thread(target=follow, daemon=True).start()
    uvicorn.run(app, host="127.0.0.1", port=int(port), log_level="error")


def bare_tail(path):
    with open(path) as file:
        while True:
            if text := file.read():
                print(text, end="", flush=True)
            else:
                time.sleep(0.0002)


if __name__ == "__main__":
    named = dict(word[2:].split("=", 1) for word in sys.argv[2:] if word.startswith("--"))
    globals()[sys.argv[1]](*(word for word in sys.argv[2:] if not word.startswith("--")), **named)
