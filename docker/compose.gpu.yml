# docker compose -f docker-compose.yml -f docker/compose.gpu.yml up --build --detach
services:
  worker:
    image: myopolar:local-cuda
    build:
      context: .
      dockerfile: docker/Dockerfile
      args:
        EXTRAS: "[cuda]"
    environment:
      MYOPOLAR_DEVICE: cuda
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
