"""The choreography: events, who hears them, and the protocol that makes each step happen once."""
