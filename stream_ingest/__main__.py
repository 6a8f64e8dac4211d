from stream_ingest.cli import main

main()
