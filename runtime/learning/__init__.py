"""From a history to a policy: `dslc.train`, what it returns, and the evidence for it."""
