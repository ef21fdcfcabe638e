"""Messages that need a schema: Avro, Protobuf and JSON Schema, framed or plain.

The `decoder` finds each message's `codec`, from the `registry` or a file. A codec turns messages
into JSON, so that they are read by the same rules, and reads plain columns in bulk.
"""
