"""The report writer, and the disclosure control that makes a report safe to release."""
