"""The jobs that train, apply and compare classifiers of labelled studies."""
