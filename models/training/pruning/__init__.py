"""Making a trained `street` faster: dropping the channels that matter least, then learning to do without them."""
