FROM localhost/base
COPY app /www/cgi-bin/app
RUN chmod +x /www/cgi-bin/app
CMD ["httpd", "-f", "-p", "8000", "-h", "/www"]
