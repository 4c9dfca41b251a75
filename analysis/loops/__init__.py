"""The two kinds of training: condlab's loop, and a user's own. Both follow `protocol.Loop`."""
