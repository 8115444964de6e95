#!/usr/bin/python3 -IS
"""A stand-in agent. It asks until the model gives an answer, and writes that to a file named after its task.

Like real agents, it retries an HTTP error without end, and exits 0 on a reply that it cannot read.
"""

import json
import os
import socket
import time

task, messages = os.environ["AOS_TASK_ID"], [{"role": "user", "content": "Go."}]
address, _, path = os.environ["AOS_MODEL_URL"].removeprefix("http://").partition("/")


def ask():
    """With a bare socket, since importing an HTTP client would be most of this agent's CPU time."""
    body = json.dumps({"model": os.environ["AOS_MODEL_NAME"], "user": task, "messages": messages})
    with socket.create_connection(address.split(":")) as connection:
        head = f"POST /{path}/chat/completions HTTP/1.0\r\nContent-Length: {len(body)}\r\n\r\n"
        connection.sendall((head + body).encode())
        head, _, content = connection.makefile().read().partition("\n\n")
    return int(head.split()[1]), json.loads(content)


while True:
    status, reply = ask()
    if status != 200:
        time.sleep(0.5)
    elif "choices" not in reply:
        break
    elif (message := reply["choices"][0]["message"])["content"].isdigit():
        with open(task, "w") as file:  # noqa: PTH123
            file.write(message["content"])
        break
    else:
        messages.append(message)
