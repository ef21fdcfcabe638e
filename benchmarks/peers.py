"""What users write today. `python peers.py NAME ARGUMENT...` runs one of them."""

import sys
import time


def pipeline():
    from river import linear_model, preprocessing

    return preprocessing.StandardScaler() | linear_model.LinearRegression()


def learn(model, record):
    y = record.pop("y")
    model.predict_one(record)
    model.learn_one(record, y)


def river(path):
    import csv
    from collections import defaultdict

    models = defaultdict(pipeline)
    with open(path) as file:
        for row in csv.DictReader(file):
            learn(
                models[row.pop("symbol", None)], {name: float(text) for name, text in row.items()}
            )


def vowpal_wabbit(path):
    import vowpalwabbit

    vowpalwabbit.Workspace(arg_list=["-d", path, "--quiet"]).finish()


def pandas_sklearn(path):
    import pandas as pd
    from sklearn.linear_model import LinearRegression

    table = pd.read_csv(path)
    y = table.pop("y")
    LinearRegression().fit(table, y)


def scan(path):
    import polars as pl

    return {"csv": pl.scan_csv, "jsonl": pl.scan_ndjson, "parquet": pl.scan_parquet}[
        path.rpartition(".")[2]
    ](path)


def polars_parse(path):
    scan(path).collect()


def spec(learner, names):
    import polars_online

    features = [name for name in names if name != "y"]
    return getattr(polars_online.spec, learner)(
        "model", targets=["y"], features=features, half_life=float("inf")
    )


def polars_online(path, learner="sgd", output=None):
    import polars as pl
    import polars_online  # noqa: F401

    frame = scan(path)
    fitted = frame.online.fit_predict([spec(learner, frame.collect_schema().names())])
    rows = fitted.select("y", prediction=pl.col("model").struct[0])
    if output:
        (rows.sink_csv if output.endswith("csv") else rows.sink_ndjson)(output)
    else:
        rows.select((pl.col("y") - pl.col("prediction")).pow(2).mean()).collect(engine="streaming")


def polars_online_in_memory(path, learner):
    """Print the seconds for a frame that is already read."""
    import polars_online

    frame, times = scan(path).collect(), []
    for _ in range(2):
        bank, start = polars_online.ModelBank([spec(learner, frame.columns)]), time.perf_counter()
        bank.fit_predict(frame)
        times.append(time.perf_counter() - start)
    print(min(times))


def confluent(address, topic, count):
    import confluent_kafka
    import orjson

    consumer = confluent_kafka.Consumer(
        {"bootstrap.servers": address, "group.id": "peer", "enable.auto.commit": False}
    )
    consumer.assign([confluent_kafka.TopicPartition(topic, 0, 0)])
    model, left = pipeline(), int(count)
    while left:
        for message in consumer.consume(min(left, 10_000), 1):
            learn(model, orjson.loads(message.value()))
            left -= 1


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


def bare_kafka(address, topic):
    """Pass each message on, and no more."""
    for value in kafka_values(address, topic):
        print(value.decode(), flush=True)


def bare_tail(path):
    with open(path) as file:
        while True:
            if text := file.read():
                print(text, end="", flush=True)
            else:
                time.sleep(0.0002)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
