# `online-lr run` does what this file says. Any option of `online-lr run --help` can be a key here,
# and the command line overrides it. File names are relative to this file.

# The source: one of `replay: FILE`, `tail: FILE` and `kafka: TOPIC` (with `brokers: HOST:PORT`).
replay: online_lr/data/ecb_rates.csv  # Source: European Central Bank, euro reference rates.

target: NOK
features: [SEK, USD, GBP, CHF, JPY, DKK]  # Or expressions, such as "ret(SEK)" and "lag(NOK,1)".
time: date

learner: sgd  # sgd tunes itself; rls is exact least squares; lms is the textbook rule.

state: state  # Checkpoints go to this folder, and the next run resumes from it.
checkpoint_every: 1000  # A count of records, or a duration such as 5s.
output: predictions.csv
