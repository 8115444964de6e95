# Your own agent needs only `kind: command` and the AOS_* variables. This small one asks the model for a
# shell script and runs it. It works on one task, or manages the stream itself if AOS_MCP_URL is set.
apiVersion: aos-operator.dev/v1alpha1
kind: BenchmarkRun
metadata:
  name: in-house
spec:
  suite: {builtin: starter}
  agent:
    kind: command
    # A real one would come in a bundle (agent.image), or be installed by agent.setup.
    command: |
      #!/usr/bin/python3
      import json, os, subprocess
      from urllib.request import Request, urlopen

      def post(url, body, headers={}):
          headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream", **headers}
          return urlopen(Request(url, json.dumps(body).encode(), headers))

      def solve(instruction):
          messages = [{"role": "user", "content": f"Answer with only a shell script that does this:\n{instruction}"}]
          reply = post(os.environ["AOS_MODEL_URL"] + "/chat/completions",
                       {"model": os.environ["AOS_MODEL_NAME"], "messages": messages})
          script = json.load(reply)["choices"][0]["message"]["content"]
          return subprocess.run(["sh", "-c", script]).returncode == 0

      if "AOS_MCP_URL" not in os.environ:
          exit(not solve(open(os.environ["AOS_INSTRUCTION_FILE"]).read()))

      # Any MCP client will do. This is the protocol by hand.
      def rpc(method, params, headers={}):
          return post(os.environ["AOS_MCP_URL"], {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}, headers)

      hello = rpc("initialize", {"protocolVersion": "2025-06-18", "capabilities": {},
                                 "clientInfo": {"name": "in-house", "version": "1"}})
      hello.read()
      session = {"Mcp-Session-Id": hello.headers["Mcp-Session-Id"]}
      post(os.environ["AOS_MCP_URL"], {"jsonrpc": "2.0", "method": "notifications/initialized"}, session)

      def call(tool, **arguments):
          lines = rpc("tools/call", {"name": tool, "arguments": arguments}, session)
          reply = next(json.loads(line[5:]) for line in lines if line.startswith(b"data:"))
          return json.loads(reply["result"]["content"][0]["text"])

      while not (task := call("todo_next"))["stream_done"]:
          if task["task_id"]:
              status = "completed" if solve(task["instruction"]) else "failed"
              call("todo_update", task_id=task["task_id"], status=status)
  model:
    name: my-model
    url: http://my-model:8000/v1
  machine: {sharing: Container, cpu: 250m, memory: 256Mi}
  workloads:
    - name: pair
      tasks: [log-report, version-ranges]
      arrivals: {process: Normal, mean: 2s}
      timeLimit: 10m
  policies:
    - {kind: Agent}
    - {kind: Fixed, slots: 2}
