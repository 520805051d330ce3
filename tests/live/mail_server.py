"""Appends each mail that it gets to a file, as a line of JSON:  mail_server.py PORT FILE"""

import email
import email.policy
import json
import socketserver
import sys


class Session(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                text = b"".join(iter(self.rfile.readline, b".\r\n"))
                mail = email.message_from_bytes(text, policy=email.policy.default)
                found = {"to": mail["To"], "subject": mail["Subject"], "text": mail.get_body().get_content()}
                with open(sys.argv[2], "a") as file:
                    print(json.dumps(found), file=file)
            self.wfile.write(b"221 bye\r\n" if line.startswith(b"QUIT") else b"250 ok\r\n")


socketserver.ThreadingTCPServer(("127.0.0.1", int(sys.argv[1])), Session).serve_forever()
