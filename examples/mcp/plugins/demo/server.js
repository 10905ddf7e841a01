// The MCP project's reference server, from wherever it is installed. It speaks over stdio.
import '@modelcontextprotocol/server-everything/dist/index.js';
