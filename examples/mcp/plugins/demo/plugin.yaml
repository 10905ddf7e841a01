uses: mcp
config:
  command: node
  args: [server.js]
  include: [echo, get-sum, get-structured-content, trigger-long-running-operation]
  operations:
    trigger-long-running-operation: { name: work, startToClose: 5m }
