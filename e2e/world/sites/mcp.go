package sites

import (
	"encoding/json"
	"fmt"
	"net/http"
)

// MCPHost is an MCP server at /mcp, with the tools "search" and "erase". Each answers with its own name and MCPReply.
const MCPHost, MCPReply = "mcp.example.com", " has run on the MCP server"

func mcpServer() *http.ServeMux {
	const tool = `{"name":%q,"description":"A practice tool.","inputSchema":{"type":"object","properties":{"text":{"type":"string"}}}}`
	mux := http.NewServeMux()
	mux.HandleFunc("POST /mcp", func(w http.ResponseWriter, r *http.Request) {
		var m struct {
			ID     json.RawMessage
			Method string
			Params struct{ Name, ProtocolVersion string }
		}
		if json.NewDecoder(r.Body).Decode(&m) != nil || m.ID == nil {
			w.WriteHeader(http.StatusAccepted)
			return
		}
		answer := `"error":{"code":-32601,"message":"no such method"}`
		switch m.Method {
		case "initialize":
			answer = `"result":{"protocolVersion":` + quote(m.Params.ProtocolVersion) + `,"capabilities":{"tools":{}},"serverInfo":{"name":"practice","version":"1"}}`
		case "tools/list":
			answer = fmt.Sprintf(`"result":{"tools":[`+tool+","+tool+"]}", "search", "erase")
		case "tools/call":
			answer = `"result":{"content":[{"type":"text","text":` + quote(m.Params.Name+MCPReply) + `}]}`
		}
		sendJSON(w, `{"jsonrpc":"2.0","id":`+string(m.ID)+","+answer+"}")
	})
	return mux
}
