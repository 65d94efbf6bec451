"""HL7 version 2 messages as updates to our tables. The listener and `periop import` both come here."""
