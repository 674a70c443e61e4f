"""What a catalogue keeps in `.levelshift/`: the journal and its recovery, the target and the lock."""
