"""The search for posterior modes during warm-up."""
