"""`steadyserve cost`: what an app would cost, and what an account's endpoints do. It only reads."""
