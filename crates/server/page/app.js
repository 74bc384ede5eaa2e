// The server's page. The npm package's demo has an app.js of its own, and shares all that chat.js imports.

import { showModel, start } from "./chat.js";
import { Server } from "./server.js";

start(new Server());
showModel();
