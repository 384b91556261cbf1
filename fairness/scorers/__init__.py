"""From the text of a reply to a score. No scorer calls a provider."""
