"""Verifies each webhook request on stdin with each secret in argv, and prints the request count."""

import json
import sys

from standardwebhooks import Webhook

requests = json.load(sys.stdin)
for request in requests:
    for secret in sys.argv[1:]:
        Webhook(secret).verify(request["body"], request["headers"])
print(len(requests))
