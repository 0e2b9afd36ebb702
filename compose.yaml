# The embedded broker, with the dashboard at http://localhost:8085.
# Give your own services PUBSUB_EMULATOR_HOST=pubsub:8085.
services:
  pubsub:
    build: .
    ports:
      - 127.0.0.1:8085:8085
    environment:
      PUBSUB_PROJECT1: demo,orders:orders-workers
    volumes:
      - pubsub:/home/pubscope/.local/share/pubscope

volumes:
  pubsub:
