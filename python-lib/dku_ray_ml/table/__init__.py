"""From files to encoded batches: formats, schema, vocabularies, splits and shares."""
