"""The whole product at work on real code, in a throwaway OpenSearch."""
