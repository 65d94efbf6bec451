"""The HL7 listener, live scoring, and replays."""
